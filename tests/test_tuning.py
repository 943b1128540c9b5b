"""What is there for speed changes no result, and compiles few programs."""

import itertools

import jax
import numpy as np
import pytest
from flax import nnx

from nli_jax import devices
from nli_jax.data.batching import BatchOrder
from nli_jax.models.bert import BertClassifier
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import PiecePairs, Syntax
from nli_jax.packing import packed
from nli_jax.training.nli_task import NliTask
from parser_port.dropout import dropout
from parser_port.encoder import BiLstm
from parser_port.padding import bucket_length
from tests import samples


def pieces(lengths, width=32):
    mask = np.arange(width) < np.array(lengths)[:, None]
    ids = np.random.default_rng(0).integers(1, len(samples.PIECES), mask.shape) * mask
    return PiecePairs(ids, ids % 2, mask)


def test_packing_changes_neither_logits_nor_gradients():
    model = samples.randomised(
        lambda: BertClassifier(
            encoder=samples.TINY_BERT,
            pooled_dropout=0,
            classes=2,
            fusion=Fusion("sa"),
            rngs=nnx.Rngs(0),
        ),
        seed=0,
    )
    random = np.random.default_rng(0)
    inputs = pieces([0, 32, *random.integers(15, 33, 30)])
    syntax = Syntax(term=random.normal(size=(32, 32, 32)).astype(np.float32))
    assert packed(inputs, 1).room.shape == (32, 28)

    @jax.jit
    @jax.value_and_grad
    def loss(model, inputs):
        return (model(inputs, syntax)[1:] ** 2).mean() + model.encoder(inputs)[1].mean()

    for plain, tight in zip(
        *(jax.tree.leaves(loss(model, each)) for each in (inputs, packed(inputs, 1))), strict=True
    ):
        np.testing.assert_allclose(tight, plain, atol=1e-5, rtol=1e-4)


def test_every_slice_of_a_packed_batch_fits_its_room():
    random, rooms = np.random.default_rng(0), set()
    for parts, least in itertools.product((1, 2, 4), range(33)):
        inputs = pieces(np.sort(random.integers(least, 33, 128)))
        room = packed(inputs, parts).room
        rooms.add(None if room is None else room.shape[1])
        if room is not None:
            assert inputs.mask.reshape(parts, -1).sum(axis=1).max() <= room.size // parts
    assert rooms == {28, None}


@pytest.mark.parametrize(("backend", "most"), [("cpu", 100), ("gpu", 4)])
def test_a_run_has_few_shapes_whatever_the_lengths(assets, tmp_path, monkeypatch, backend, most):
    lengths = np.random.default_rng(0).geometric(0.03, (1500, 2)).tolist()
    rows = [
        {"premise_tokens": ["a"] * p, "hypothesis_tokens": ["a"] * h, "label": "neutral"}
        for p, h in lengths
    ]
    config = samples.tiny_config("da", assets, train__batch_size=4)
    config.data.train = str(samples.write_rows(tmp_path / "train.jsonl", rows + samples.rows(4, 0)))
    task = NliTask(config, None)
    monkeypatch.setattr(devices.jax, "default_backend", lambda: backend)
    batches = map(task.batch, range(2 * task.steps_per_epoch))
    assert 1 < len({tuple(map(np.shape, jax.tree.leaves(batch))) for batch in batches}) <= most


@pytest.mark.parametrize("seed", range(5))
def test_rare_shapes_join_larger_ones_at_little_cost(seed):
    lengths = np.random.default_rng(seed).negative_binomial(5, (0.2, 0.3), (4000, 2))
    buckets = np.vectorize(bucket_length)(lengths)
    order = BatchOrder(buckets, 16, seed)
    batches = [order[step] for step in range(2 * order.steps_per_epoch)]
    tight = np.array([buckets[batch].max(axis=0) for batch in batches])
    padded = np.array([order.shape(batch) for batch in batches])
    assert (padded >= tight).all() and padded.sum() < 1.02 * tight.sum()
    assert len(np.unique(padded, axis=0)) < 0.8 * len(np.unique(tight, axis=0))


def test_dropout_masks_are_independent_across_places_calls_and_seeds():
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
