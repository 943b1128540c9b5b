"""How prediction and parsing cut their input into calls, and what they take as options."""

import jax
import numpy as np
import pytest

import nli_jax
from parser_port.nn.calls import plan_calls
from parser_port.nn.padding import bucket_lengths
from parser_port.nn.tuning import TUNINGS
from tests import samples

ROWS = samples.rows(9, 0)


def cost(calls, tuning):
    return sum(call.rows * sum(call.shape) + TUNINGS[tuning].call_cost for call in calls)


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("devices", [1, 3])
def test_calls_hold_every_example_once(tuning, devices, monkeypatch):
    monkeypatch.setenv("NLI_JAX_TUNING", tuning)
    monkeypatch.setattr(jax, "local_device_count", lambda: devices)
    random = np.random.default_rng(0)
    for count, size in zip(random.geometric(0.01, 40), [None, 1, 7, 64] * 10, strict=True):
        buckets = bucket_lengths(random.geometric(0.05, (count, 2)).clip(max=256))
        calls = list(plan_calls(buckets, size))
        assert sorted(np.concatenate([call.indices for call in calls])) == list(range(count))
        for indices, rows, shape in calls:
            assert rows % devices == 0 and len(indices) <= min(rows, size or rows)
            assert (buckets[indices] <= shape).all()


@pytest.mark.parametrize("tuning", TUNINGS)
def test_pairs_together_cost_no_more_than_one_by_one(tuning, monkeypatch):
    monkeypatch.setenv("NLI_JAX_TUNING", tuning)
    random = np.random.default_rng(0)
    for count in [*range(2, 40), 500]:
        buckets = bucket_lengths(random.geometric(0.03, (count, 1)).clip(max=256))
        singly = sum(cost(plan_calls(own[None]), tuning) for own in buckets)
        assert cost(plan_calls(buckets), tuning) <= singly
    assert [call.rows for call in plan_calls(np.array([[32], [32]]))] == [2]


@pytest.mark.parametrize("name", ["esim_sa", "bert_sa"])
def test_the_options_change_probabilities_only_by_rounding(name, trained, command, tmp_path):
    file = samples.write_rows(tmp_path / "pairs.jsonl", ROWS)

    def probabilities(*words):
        outcome = command("predict", f"--model={trained(name)}", f"--input={file}", *words)
        return np.array([row["probabilities"]["neutral"] for row in samples.read_rows(outcome.out)])

    usual = probabilities()
    np.testing.assert_allclose(probabilities("--batch_size=3"), usual, atol=1e-6)
    assert 1e-6 < np.abs(probabilities("--dtype=bfloat16") - usual).max() < 0.02


def test_an_accelerators_shapes_give_the_same_logits(trained, monkeypatch):
    predictor, texts = nli_jax.load(trained("da_sa")), [tuple(row.values())[:2] for row in ROWS]
    usual = samples.logits(predictor, texts)
    monkeypatch.setenv("NLI_JAX_TUNING", "accelerator")
    np.testing.assert_allclose(samples.logits(predictor, texts), usual, atol=1e-5)


@pytest.mark.parametrize("option", [{"batch_size": 0}, {"batch_size": 1.5}, {"dtype": "int8"}])
def test_a_bad_option_is_named(option, trained):
    with pytest.raises(nli_jax.InputError, match=next(iter(option))):
        nli_jax.load(trained("da"), **option)
