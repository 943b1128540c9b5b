"""Tests how prediction and parsing group their input into batches, and their options."""

import functools
import itertools
import threading

import jax
import numpy as np
import pytest

import nli_jax
from nli_jax.data.formats.python_rows import pair_from_item
from nli_jax.inference import scorer
from nli_jax.inference.pipeline import Pipeline
from parser_port.nn.batch_planning import batch_shapes, plan_batches
from parser_port.nn.device_profile import DEVICE_PROFILES
from parser_port.nn.local_devices import Forward
from parser_port.nn.padding import FILLER
from tests import samples

ROWS = samples.rows(9, 0)


def cost(batches, profile):
    return sum(batch.shape.cost(profile) for batch in batches)


@pytest.mark.parametrize("profile", DEVICE_PROFILES.values(), ids=DEVICE_PROFILES)
@pytest.mark.parametrize("devices", [1, 3])
@pytest.mark.parametrize("sequences", [1, 2])
def test_batches_hold_every_example_once(profile, devices, sequences, monkeypatch):
    monkeypatch.setattr(jax, "local_device_count", lambda: devices)
    random = np.random.default_rng(0)
    for count, size in zip(random.geometric(0.01, 40), [None, 1, 7, 64] * 10, strict=True):
        lengths = random.geometric(0.05, (count, sequences)).clip(max=257) - 1
        shapes = batch_shapes(256, sequences, profile, 24, size and -(-size // devices))
        batches = list(plan_batches(lengths, shapes, profile, size))
        placed = np.concatenate([batch.indices for batch in batches])
        assert sorted(placed[placed != FILLER]) == list(range(count))
        for indices, shape in batches:
            assert shape in shapes and (indices != FILLER).sum() <= (size or count)
            for row in indices.reshape(devices, shape.rows):
                assert (lengths[row[row != FILLER]] <= shape.lengths).all()
                assert lengths[row[row != FILLER]].sum() <= shape.capacity


@pytest.mark.parametrize("profile", DEVICE_PROFILES.values(), ids=DEVICE_PROFILES)
def test_pairs_together_cost_no_more_than_one_by_one(profile):
    random, shapes = np.random.default_rng(0), batch_shapes(256, 1, profile, 24)
    for count in [*range(2, 40), 500]:
        lengths = random.geometric(0.03, (count, 1)).clip(max=256)
        singly = sum(
            cost(plan_batches(length[None], shapes, profile), profile) for length in lengths
        )
        assert cost(plan_batches(lengths, shapes, profile), profile) <= singly + 1e-6
    assert cost(plan_batches(lengths, shapes, profile), profile) < 0.7 * singly


@pytest.mark.parametrize("profile", DEVICE_PROFILES.values(), ids=DEVICE_PROFILES)
@pytest.mark.parametrize("longest", [1, 40, 258, 512, 8192])
def test_the_shapes_are_few_and_a_batch_size_only_shrinks_them(profile, longest):
    for sequences, max_shapes, rows in itertools.product((1, 2), (14, 24), (None, 2, 10**6)):
        shapes = batch_shapes(longest, sequences, profile, max_shapes, rows)
        assert len(shapes) <= max_shapes and max(min(shape.lengths) for shape in shapes) >= longest
        for shape in shapes:
            assert shape.rows == 1 or shape.rows * sum(shape.lengths) <= profile.batch_tokens[-1]
            assert shape.rows <= (rows or shape.rows)


def test_the_next_chunk_is_tokenised_while_the_device_works(trained, monkeypatch):
    model, encode, tokenised = nli_jax.load(trained("bert_sa")), Pipeline.encode, threading.Event()
    monkeypatch.setattr(scorer, "_CHUNK_PAIRS", 5)
    monkeypatch.setenv("NLI_JAX_TUNING", "accelerator")

    def watched(pipeline, pairs, cuts):
        dataset = encode(pipeline, pairs, cuts)
        if len(pairs) == 4:
            tokenised.set()
        return dataset

    def after_the_next(dataset, logits=model.logits):
        assert tokenised.wait(60)
        return logits(dataset)

    expected = [model.predict([row])[0].logits for row in ROWS]
    monkeypatch.setattr(Pipeline, "encode", watched)
    monkeypatch.setattr(model, "logits", after_the_next)
    assert [p.logits for p in model.predict(ROWS)] == [pytest.approx(e, abs=1e-5) for e in expected]

    stream = model.stream(itertools.starmap(pair_from_item, enumerate([*ROWS[:5], "no pair"])))
    assert len(list(itertools.islice(stream, 5))) == 5
    with pytest.raises(nli_jax.InputError):
        next(stream)


def test_running_out_of_memory_suggests_a_batch_size(trained, command, tmp_path, monkeypatch):
    def out_of_memory(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory\nwhile allocating")

    workdir, file = trained("da"), samples.write_rows(tmp_path / "pairs.jsonl", ROWS * 9)
    monkeypatch.setattr(Forward, "run", out_of_memory)
    outcome = command("predict", f"--model={workdir}", f"--input={file}", "--batch_size=12")
    assert outcome.status == 1 and outcome.err.count("\n") == 1 and "--batch_size=6" in outcome.err


@pytest.mark.parametrize("name", ["esim_sa", "bert_sa"])
def test_the_options_change_probabilities_only_by_rounding(name, trained, command, tmp_path):
    file = samples.write_rows(tmp_path / "pairs.jsonl", ROWS)

    def probabilities(*words):
        outcome = command("predict", f"--model={trained(name)}", f"--input={file}", *words)
        return np.array([row["probabilities"]["neutral"] for row in samples.read_rows(outcome.out)])

    expected = probabilities()
    np.testing.assert_allclose(probabilities("--batch_size=3"), expected, atol=1e-6)
    assert 1e-6 < np.abs(probabilities("--dtype=bfloat16") - expected).max() < 0.02


@pytest.mark.parametrize("name", ["da_sa", "esim_sa", "bert_sa", "deberta"])
def test_an_accelerators_shapes_and_loops_give_the_same_logits(name, trained, monkeypatch):
    workdir, texts = trained(name), [tuple(row.values())[:2] for row in ROWS]
    expected = samples.logits(nli_jax.load(workdir), texts)
    monkeypatch.setenv("NLI_JAX_TUNING", "accelerator")
    np.testing.assert_allclose(samples.logits(nli_jax.load(workdir), texts), expected, atol=1e-5)


@samples.needs_hub
def test_three_passes_in_tf32_keep_a_real_checkpoints_logits(monkeypatch):
    """A CPU has no TF32, so each matmul is split here as XLA splits it for a GPU."""
    matmul, name = jax.lax.dot_general_p.bind, "cross-encoder/nli-deberta-v3-xsmall"

    def tf32(array):
        return (array.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)

    def in_passes(passes, *factors, **options):
        (left, left_rest), (right, right_rest) = ((tf32(a), tf32(a - tf32(a))) for a in factors)
        parts = [(left, right), (left_rest, right), (left, right_rest)][:passes]
        return sum(matmul(*part, **options) for part in parts)

    texts = [(f"{row['premise']}. " * 3, row["hypothesis"]) for row in ROWS]
    monkeypatch.setenv("NLI_JAX_TUNING", "accelerator")
    model = nli_jax.load(name)
    exact, errors = samples.logits(model, texts), {}
    for passes in (1, 3):
        jax.clear_caches()
        with monkeypatch.context() as patched:
            patched.setattr(jax.lax.dot_general_p, "bind", functools.partial(in_passes, passes))
            errors[passes] = np.abs(samples.logits(model, texts) - exact).max()
    jax.clear_caches()
    assert errors[3] < 3e-5 and errors[1] > 1e-3, errors


@pytest.mark.parametrize("option", [{"batch_size": 0}, {"batch_size": 1.5}, {"dtype": "int8"}])
def test_a_bad_option_is_named(option, trained):
    with pytest.raises(nli_jax.InputError, match=next(iter(option))):
        nli_jax.load(trained("da"), **option)


@pytest.fixture
def compilations():
    seen = []

    def record(event, *_, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield seen
    jax.monitoring.unregister_event_duration_listener(record)


# This comes last because it clears JAX's caches, which the tests above reuse.
@pytest.mark.parametrize(("name", "profile"), [("da_sa", "cpu"), ("bert_sa", "accelerator")])
def test_nothing_compiles_after_warm_up(name, profile, trained, compilations, monkeypatch):
    workdir = trained(name)
    monkeypatch.setenv("NLI_JAX_TUNING", profile)
    jax.clear_caches()
    model, random = nli_jax.load(workdir), np.random.default_rng(0)
    compilations.clear()
    model.warm_up()
    assert 8 < len(compilations) <= 24
    compilations.clear()

    def text(mean):
        return " ".join(random.choice(samples.WORDS, random.geometric(1 / mean) - 1))

    for count, mean in itertools.product((1, 2, 5, 32, 300), (3, 20, 150)):
        model.predict([(text(mean), text(10)) for _ in range(count)])
    model.predict([{"premise_tokens": ["cat"], "premise_tags": ["NN"], "hypothesis": "zebra"}])
    model.embed([("", "a yak")])
    model.classify([text(30)], ["cat", "dog"])
    model.check("The cat sees a dog. " * 99, ["A cat sees"])
    model.check_answer("No. The old hen sees a fox. It runs.", text(30), "Is the cow big?")
    assert compilations == []
