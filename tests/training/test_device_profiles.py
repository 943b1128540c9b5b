"""Checks that speed optimisations change no result, and that few programs are compiled."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import nli_jax
from nli_jax.models.encoders.table import build_encoder
from nli_jax.models.execution import adapt_model
from nli_jax.models.inputs import PiecePairs, WordIds, WordPairs
from nli_jax.models.layers import FeedForward, join_sentences
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader
from nli_jax.training.optimizers import make_optimizer
from nli_jax.training.settings import read_settings
from nli_jax.training.setup import Setup
from nli_jax.training.sparse_embedding_updates import can_skip_rows
from nli_jax.training.step import initial_state, joint_state
from parser_port.nn.device_profile import DEVICE_PROFILES
from parser_port.nn.dropout import dropout
from parser_port.nn.local_devices import replicate
from parser_port.nn.lstm import BiLstm
from tests import samples
from tests.stepping import dispatch_of, make_step


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Writes one batch of 64 pairs, in which most sentences are much shorter than the longest."""
    random = np.random.default_rng(0)
    sentences = [" ".join(random.choice(samples.WORDS, n)) for n in random.integers(1, 15, 128)]
    rows = [
        {"premise": p, "hypothesis": h, "label": ("neutral", "entailment")[len(p) % 2]}
        for p, h in zip(sentences[:64], sentences[64:], strict=True)
    ]
    return str(samples.write_rows(tmp_path_factory.mktemp("uneven") / "train.jsonl", rows))


@pytest.mark.parametrize("name", ["da_sa", "esim_sa", "deiste_sa", "bert_sa"])
def test_packing_and_joined_lstms_change_no_gradient_even_under_dropout(name, assets, uneven):
    task = samples.task(samples.tiny_config(name, assets, data__train=uneven))
    model = samples.randomised(lambda: task.build(nnx.Rngs(0)), seed=0)
    batches = Batches(task.examples, 64, 0, Cluster(DEVICE_PROFILES["cpu"]))
    need = batches.tight_shape(0)
    lengths, token_budgets = need[: len(need) // 2], need[len(need) // 2 :]
    assert all(np.less(token_budgets, lengths))

    def after(shape, device_profile):
        state = replicate(
            jax.tree.map(np.array, Stacking(model).stacked(initial_state(model, optax.sgd(1.0))))
        )
        step = make_step(model, task.losses, optax.sgd(1.0), device_profile)
        return jax.tree.leaves(step(state, dispatch_of(batches.build(0, shape))))

    for plain, optimised in zip(after(lengths, "cpu"), after(need, "accelerator"), strict=True):
        np.testing.assert_allclose(optimised, plain, atol=2e-5, rtol=1e-4)


def test_stacked_layers_train_as_separate_ones_do(assets):
    config = samples.tiny_config("bert_sa", assets, optimizer__clip_tensor_norm=1e-4)
    config.optimizer.update(learning_rate=0.1, warmup=0.0)
    task = samples.task(config)
    task.pipeline.spec.architecture["encoder"]["num_hidden_layers"] = 4
    model = samples.randomised(lambda: task.build(nnx.Rngs(0)), seed=0)
    optimizer = make_optimizer(config.optimizer, 10)
    graph, params = nnx.split(model)
    batch = Batches(task.examples, 8, 0, Cluster(DEVICE_PROFILES["cpu"])).build(0)

    def losses(model, examples, _=None):
        return task.losses(model, examples, None)

    gradients = jax.jit(jax.grad(lambda p: losses(nnx.merge(graph, p), batch).mean()))
    changes, _ = jax.jit(optimizer.update)(gradients(params), optimizer.init(params), params)
    expected = nnx.to_pure_dict(jax.jit(optax.apply_updates)(params, changes))
    state = Stacking(model).stacked(jax.tree.map(np.array, initial_state(model, optimizer)))
    assert state.params["encoder"]["stacked_layers"]["query"]["kernel"].shape == (3, 8, 8)
    after, _ = make_step(model, losses, optimizer)(replicate(state), dispatch_of(batch))
    found = Stacking(model).by_layer(jax.device_get(after.params))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


@pytest.mark.parametrize(("device_profile", "limit"), [("cpu", 100), ("accelerator", 4)])
def test_a_run_has_few_shapes_whatever_the_lengths(assets, tmp_path, device_profile, limit):
    lengths = np.random.default_rng(0).geometric(0.03, (1500, 2)).tolist()
    rows = [
        {"premise_tokens": ["a"] * p, "hypothesis_tokens": ["a"] * h, "label": "neutral"}
        for p, h in lengths
    ]
    config = samples.tiny_config("da", assets)
    config.data.train = str(samples.write_rows(tmp_path / "train.jsonl", rows + samples.rows(4, 0)))
    batches = Batches(
        samples.task(config).examples, 16, 1, Cluster(DEVICE_PROFILES[device_profile])
    )
    loader, steps = DataLoader([batches], 1), range(2 * batches.order.steps_per_epoch)
    assert (
        1
        < len({loader.build_dispatch([step], 1).stacked_batches.layouts for step in steps})
        <= limit
    )


def test_an_unknown_device_profile_is_refused(trained, monkeypatch):
    predictor = nli_jax.load(trained("da"))
    monkeypatch.setenv("NLI_JAX_TUNING", "fast")
    with pytest.raises(nli_jax.InputError, match="cpu or accelerator, not 'fast'"):
        predictor.predict([("a", "cat")])


def test_dropout_masks_are_independent_across_positions_calls_and_seeds():
    masks = np.array(
        [
            dropout(np.ones((256, 256)), 0.3, rngs) != 0
            for rngs in (nnx.Rngs(dropout=seed) for seed in range(3))
            for _ in range(3)
        ]
    )
    shifted = [np.roll(masks[0], n) for n in (1, 2, 3, 16, 256, 257, 4096, 32768)]
    series = np.array([*masks, *shifted]).reshape(17, -1)
    assert np.abs(series.mean(axis=1) - 0.7).max() < 4 * np.sqrt(0.21) / 256
    assert np.abs(np.corrcoef(series) - np.eye(17)).max() < 4 / 256
    for axis in (1, 2):
        assert masks.mean(axis).var() == pytest.approx(0.21 / 256, rel=0.15)


@pytest.mark.parametrize("highway", [False, True])
def test_the_lstm_backward_pass_matches_finite_differences(highway):
    lstm = samples.randomised(
        lambda: BiLstm(3, 4, 1, highway=highway, dropout_rate=0.3, rngs=nnx.Rngs(0)), 0
    )
    random = np.random.default_rng(0)
    point = (lstm, random.normal(size=(3, 5, 3)).astype(np.float32))
    mask, target = np.arange(5) < np.array([[5], [2], [0]]), random.normal(size=(3, 5, 8))

    @jax.jit
    def loss(point):
        return (point[0](point[1], mask, nnx.Rngs(dropout=0)) * target).sum()

    leaves, tree = jax.tree.flatten(point)
    for number, gradient in enumerate(jax.tree.leaves(jax.grad(loss)(point))):
        change = random.normal(0, 0.003, gradient.shape).astype(np.float32)
        up, down = (
            loss(tree.unflatten([*leaves[:number], leaves[number] + c, *leaves[number + 1 :]]))
            for c in (change, -change)
        )
        assert np.vdot(gradient, change) == pytest.approx(float(up - down) / 2, rel=0.01, abs=3e-6)


@pytest.mark.parametrize("seeds", [1, 2])
def test_updating_only_the_used_rows_is_exact(assets, seeds, monkeypatch):
    config = samples.tiny_config("deiste", assets, train__batch_size=2, train__average_decay=0.5)
    config.optimizer.clip_norm = 0.1
    settings, task = read_settings(config), samples.task(config)
    task.pipeline.spec.architecture["words"] = 200
    model = samples.randomised(lambda: task.build(nnx.Rngs(0)), seed=0)

    def after_steps():
        setup = Setup(task, settings.train, settings.optimizer, Cluster.present(), "float32")
        loader = setup.loader([setup.batches(task, seed) for seed in range(seeds)])
        state = jax.tree.map(np.array, joint_state([setup.initial_state(model)] * seeds))
        stacked_batches = loader.build_dispatch([0] * seeds, 6).stacked_batches
        lowered = jax.jit(setup.step()).lower(state, stacked_batches)
        text = lowered.as_text()
        whole_table = any("sqrt" in line and "200x5x" in line for line in text.splitlines())
        return whole_table, jax.tree.leaves(lowered.compile()(state, stacked_batches)[0])

    whole_table, sparse = after_steps()
    assert not whole_table
    monkeypatch.setattr("nli_jax.training.setup.can_skip_rows", lambda *_: False)
    whole_table, dense = after_steps()
    assert whole_table
    for found, expected in zip(sparse, dense, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("change", [{"name": "adam"}, {"weight_decay": 0.1}])
def test_an_optimiser_that_moves_unused_rows_updates_them(assets, change):
    config = samples.tiny_config("deiste", assets)
    model, usual = samples.task(config).pipeline.abstract_model(), read_settings(config).optimizer
    params = nnx.to_pure_dict(nnx.state(model, nnx.Param))
    assert can_skip_rows(model, params, usual)
    assert not can_skip_rows(model, params, usual._replace(**change))


def test_both_sentences_at_once_get_the_dropout_of_one_after_the_other():
    random = np.random.default_rng(0)
    layers = FeedForward(3, (9, 7), 0.4, nnx.Rngs(0))
    words = WordPairs(WordIds(np.ones((2, 5), int)), WordIds(np.ones((2, 4), int)))
    vectors = [random.normal(size=(*side.ids.shape, 3)) for side in words]
    together, apart = nnx.Rngs(dropout=1), nnx.Rngs(dropout=1)
    found = layers.for_sentences(join_sentences(vectors, words), words, together)
    for joint, side_vectors, side in zip(found, vectors, words, strict=True):
        np.testing.assert_allclose(joint, layers(side_vectors, apart, side.places), atol=1e-6)
    assert together.dropout() == apart.dropout()


@pytest.mark.parametrize("device_profile", DEVICE_PROFILES)
def test_bfloat16_keeps_under_three_fifths_of_the_memory_for_the_gradient(device_profile):
    def kept_bytes(dtype, rows):
        def summary(encoder):
            adapt_model(encoder := nnx.clone(encoder), dtype, DEVICE_PROFILES[device_profile])
            ids = np.ones((rows, 128), int)
            return encoder.summary(PiecePairs(ids, ids, ids > 0), nnx.Rngs(dropout=0)).sum()

        kept = jax.eval_shape(lambda: jax.vjp(summary, build_encoder({}, nnx.Rngs(0)))[1])
        return sum(a.size * a.dtype.itemsize for a in jax.tree.leaves(kept))

    # The difference between two batch sizes leaves out the weights.
    half, full = (kept_bytes(dtype, 2) - kept_bytes(dtype, 1) for dtype in ("bfloat16", "float32"))
    assert 0.5 < half / full <= 0.6
