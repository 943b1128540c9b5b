"""Freezing, class weights, the cosine schedule, and decay that spares biases and norms."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.models.stacked_layers import Stacking
from nli_jax.training.optimizers import frozen_names, make_optimizer, make_schedule
from nli_jax.training.tasks.pair_examples import class_weights
from parser_port.io import weights
from tests import samples
from tests.stepping import first_batch

THREE = ["contradiction", "entailment", "neutral"]


@pytest.fixture(scope="module")
def bert(assets):
    task = samples.task(samples.tiny_config("bert", assets))
    return samples.randomised(lambda: task.build(nnx.Rngs(0)), seed=0)


def test_frozen_weights_stay_and_all_others_train(assets, tmp_path):
    patterns = "encoder.pieces, encoder.layers.0,*.embedding_norm"
    config = samples.tiny_config("bert", assets, train__freeze=patterns, train__max_steps=2)
    before = weights.to_arrays(nli_jax.Prepared(config).new_model())
    nli_jax.train_and_evaluate(config, tmp_path)
    after = weights.to_arrays(nli_jax.load(tmp_path).model)
    frozen = ("encoder.pieces", "encoder.layers.0.", "encoder.embedding_norm.")
    same = {name for name in before if np.array_equal(before[name], after[name])}
    assert same == {name for name in before if name.startswith(frozen)}
    saved = samples.checkpoint_bits(tmp_path / "checkpoints/2")
    assert [name for name in saved if name.endswith("pieces")] == ["frozen.encoder.pieces"]


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ("encoder.piece", "It has: .*encoder.pieces"),
        ("pool", "encoder, output"),
        ("*", "no weight"),
    ],
)
def test_freezing_nothing_or_everything_is_refused(bert, patterns, message):
    with pytest.raises(InputError, match=message):
        frozen_names(bert, patterns)


def test_decay_spares_exactly_the_biases_and_norms_even_when_stacked(bert):
    settings = nli_jax.get_config("bert").optimizer
    settings.update(learning_rate=1.0, warmup=0.0, decay_biases_and_norms=False)
    stacking, optimizer = Stacking(bert), make_optimizer(settings, 10)
    params = nnx.to_pure_dict(nnx.state(bert))
    stacked = stacking.stacked(params)
    changes, _ = jax.jit(optimizer.update)(
        optax.tree.zeros_like(stacked), optimizer.init(stacked), stacked
    )
    changes = jax.tree.leaves(stacking.by_layer(jax.device_get(changes)))
    for (path, weight), change in zip(jax.tree.leaves_with_path(params), changes, strict=True):
        decay = 0 if path[-1].key in ("bias", "scale") else 0.01
        np.testing.assert_allclose(change, -decay * np.asarray(weight), atol=1e-7)


def test_the_halving_schedule_halves_after_each_epoch():
    settings = nli_jax.get_config("ngram").optimizer
    schedule, expected = make_schedule(settings, 9, 3), np.repeat([1e-3, 5e-4, 2.5e-4], 3)
    np.testing.assert_allclose([schedule(step) for step in range(9)], expected)
    np.testing.assert_allclose(jax.jit(schedule)(np.arange(9)), expected, rtol=1e-6)


@pytest.mark.parametrize("warmup", [0.0, 0.25])
def test_the_cosine_schedule_is_optaxs(warmup):
    settings = nli_jax.get_config("bert").optimizer
    settings.update(schedule="cosine", warmup=warmup, learning_rate=2.0)
    schedule, steps = make_schedule(settings, 40), np.arange(40)
    expected = optax.warmup_cosine_decay_schedule(0, 2.0, int(40 * warmup), 40)(steps)
    np.testing.assert_allclose([schedule(step) for step in range(40)], expected, atol=1e-6)
    np.testing.assert_allclose(jax.jit(schedule)(steps), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", [1, 1, 1]),
        ("balanced", [4, 2, 4 / 9]),
        (" Entails = 2, neutral=0.5,", [1, 2, 0.5]),
        ("c=3,e=2", [3, 2, 1]),
    ],
)
def test_class_weights_go_by_name(setting, expected):
    np.testing.assert_allclose(class_weights(setting, THREE, np.array([1, 2, 9])), expected)


@pytest.mark.parametrize("setting", ["1,2,3", "yes=2", "neutral=-1", "neutral=nan", "e=1,e=2", "b"])
def test_unclear_class_weights_are_refused(setting):
    with pytest.raises(InputError, match="The classes are: contradiction"):
        class_weights(setting, THREE, np.ones(3))


def test_the_weighted_loss_is_pytorchs(assets, torch):
    task = samples.task(samples.tiny_config("da", assets, train__class_weights="neutral=3"))
    model, batch = samples.randomised(lambda: task.build(nnx.Rngs(0)), 0), first_batch(task)
    logits = torch.tensor(np.array(model(batch.inputs, batch.syntax)))
    expected = torch.nn.functional.cross_entropy(
        logits, torch.tensor(batch.targets).long(), torch.tensor([1.0, 3.0]), reduction="none"
    )
    np.testing.assert_allclose(task.losses(model, batch, None), expected, atol=1e-5)
    with pytest.raises(InputError, match="one set of classes"):
        samples.task(samples.tiny_config("mtdnn_multitask", assets, train__class_weights="a=2"))
