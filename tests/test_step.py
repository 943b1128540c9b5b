"""The training step: precision, accumulation, rematerialisation, and lowering for accelerators."""

import functools
import re
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from nli_jax import devices
from nli_jax.training.multitask import MultiTaskTraining
from nli_jax.training.nli_task import NliTask
from nli_jax.training.optimizers import make_optimizer
from nli_jax.training.step import Batch, assemble, initial_state, make_step
from tests import samples

FAMILIES = ["da_sa", "esim_lf", "deiste_sa", "bert_sa", "mtdnn_multitask"]


@pytest.fixture(scope="module")
def tasks(assets):
    @functools.cache
    def task(name):
        config = samples.tiny_config(name, assets)
        return (MultiTaskTraining if name == "mtdnn_multitask" else NliTask)(config, None), config

    return task


def gradients(task, *, dropout, **options):
    """The loss, and the change that plain gradient descent at rate 1 makes."""
    model = samples.randomised(lambda: task.build(nnx.Rngs(0)), seed=0)
    losses = task.losses if dropout else lambda model, rows, _: task.losses(model, rows, None)
    step = make_step(nnx.graphdef(model), losses, optax.sgd(1.0), 0, **options)
    before = jax.tree.map(np.array, initial_state(model, optax.sgd(1.0)))
    batch = task.batch(0)
    after, (loss, _) = step(devices.replicate(before), 0, batch._replace(real=np.arange(8) < 5))
    assert {leaf.dtype for leaf in jax.tree.leaves((after, loss))} == {np.dtype("float32")}
    change = jax.tree.leaves(optax.tree.sub(before.params, after.params))
    return float(loss), np.concatenate([np.ravel(leaf) for leaf in change])


def test_micro_batches_give_the_mean_gradient_of_the_real_pairs(tasks):
    task, _ = tasks("da_sa")
    loss, whole = gradients(task, dropout=False)
    same_loss, in_parts = gradients(task, dropout=False, micro_batches=3)
    assert same_loss == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(in_parts, whole, atol=1e-5)
    assert np.abs(whole).max() > 1e-2


def test_rematerialisation_changes_no_gradient_even_under_dropout(tasks):
    task, _ = tasks("bert_sa")
    kept, redone = (gradients(task, dropout=True, rematerialize=r)[1] for r in (False, True))
    np.testing.assert_allclose(redone, kept, atol=1e-5)


@pytest.mark.parametrize("name", ["esim_lf", "bert_sa"])
def test_bfloat16_follows_float32_closely(tasks, name):
    task, _ = tasks(name)
    (loss, exact), (rough_loss, rough) = (
        gradients(task, dropout=True, dtype=dtype) for dtype in ("float32", "bfloat16")
    )
    assert rough_loss == pytest.approx(loss, rel=0.03)
    assert 1e-4 < np.linalg.norm(rough - exact) / np.linalg.norm(exact) < 0.1


def test_the_average_is_the_plain_mean_at_first_and_then_decays():
    model, optimizer = nnx.Linear(2, 1, rngs=nnx.Rngs(0)), optax.sgd(0.1)
    graph, state = nnx.graphdef(model), initial_state(model, optimizer, averaged=True)
    step = make_step(graph, lambda m, x, _: m(x)[:, 0] ** 2, optimizer, 0, average_decay=0.75)
    seen = []
    for number in range(6):
        state, _ = step(state, number, Batch(np.eye(2, dtype=np.float32), np.ones(2, bool)))
        seen.append(np.array(state.params["kernel"]))
    expected = 0.75**2 * np.mean(seen[:4], axis=0) + 0.75 * 0.25 * seen[4] + 0.25 * seen[5]
    np.testing.assert_allclose(assemble(graph, state).kernel[...], expected, rtol=1e-5)


def lowered(task, config, platforms, **options):
    optimizer = make_optimizer(config.optimizer, 10)
    graph = nnx.graphdef(nnx.eval_shape(lambda: task.build(nnx.Rngs(0))))
    state = jax.eval_shape(lambda: initial_state(task.build(nnx.Rngs(0)), optimizer))
    step = make_step(graph, task.losses, optimizer, 0, **options)
    export = jax.export.export(jax.jit(lambda s, b: step(s, 0, b)), platforms=platforms)
    return export(state, task.batch(0))


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("name", [*FAMILIES, "premise_only"])
def test_the_step_lowers_with_bfloat16_products_and_float32_softmax(tasks, name, platform):
    exported = lowered(*tasks(name), [platform], dtype="bfloat16", micro_batches=2)
    assert exported.platforms == (platform,)
    text = exported.mlir_module()
    assert re.search(r"dot_general.*bf16>, tensor<[\dx]*bf16>", text)
    assert re.search(r"stablehlo\.exponential.*f32", text)
    assert not re.search(r"stablehlo\.(exponential|log) .*bf16", text)


def test_rematerialisation_computes_the_layers_again(tasks):
    plain, redone = (
        lowered(*tasks("bert_sa"), ["tpu"], rematerialize=r).mlir_module() for r in (False, True)
    )
    assert redone.count("dot_general") > plain.count("dot_general")


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (SimpleNamespace(platform="cpu"), "float32"),
        (SimpleNamespace(platform="tpu"), "bfloat16"),
        (SimpleNamespace(platform="gpu", compute_capability="7.5"), "float32"),
        (SimpleNamespace(platform="gpu", compute_capability="10.0"), "bfloat16"),
    ],
)
def test_bfloat16_is_the_default_where_the_device_has_it(monkeypatch, device, expected):
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert devices.training_dtype("auto") == expected
    assert devices.training_dtype("float32") == "float32"
