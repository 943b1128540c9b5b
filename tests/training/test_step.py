"""The training step: precision, accumulation, rematerialisation, and lowering for accelerators."""

import functools
import re
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from nli_jax.models.inputs import Batch, Syntax
from nli_jax.models.stacked_layers import Stacking
from nli_jax.runtime import devices
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.data_loader import DataLoader
from nli_jax.training.optimizers import make_optimizer
from nli_jax.training.step import assemble, initial_state
from parser_port.nn.device_profile import DEVICE_PROFILES
from parser_port.nn.local_devices import replicate
from tests import samples
from tests.stepping import dispatch_of, first_batch, make_step

FAMILIES = ["da_sa", "esim_lf", "deiste_sa", "bert_sa", "mtdnn_multitask"]


@pytest.fixture(scope="module")
def tasks(assets):
    return functools.cache(lambda name: samples.task(samples.tiny_config(name, assets)))


@functools.cache
def gradients(task, *, dropout, **options):
    """Returns the loss, and the change that plain gradient descent at rate 1 makes."""
    model = samples.randomised(lambda: task.build(nnx.Rngs(0)), seed=0)
    losses = task.losses if dropout else lambda model, rows, _: task.losses(model, rows, None)
    step = make_step(model, losses, optax.sgd(1.0), **options)
    before = Stacking(model).stacked(jax.tree.map(np.array, initial_state(model, optax.sgd(1.0))))
    batch = first_batch(task, micro_batches=options.get("micro_batches", 1))
    batch = batch._replace(real=np.arange(len(batch.real)) < 5)
    after, (loss, _) = step(replicate(jax.tree.map(np.copy, before)), dispatch_of(batch))
    assert {leaf.dtype for leaf in jax.tree.leaves((after, loss))} == {np.dtype("float32")}
    change = jax.tree.leaves(optax.tree.sub(before.params, after.params))
    return loss.item(), np.concatenate([np.ravel(leaf) for leaf in change])


def test_micro_batches_give_the_mean_gradient_of_the_non_padding_rows(tasks):
    task = tasks("da_sa")
    loss, whole = gradients(task, dropout=False)
    same_loss, in_parts = gradients(task, dropout=False, micro_batches=3)
    assert same_loss == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(in_parts, whole, atol=1e-5)
    assert np.abs(whole).max() > 1e-2


def test_rematerialisation_changes_no_gradient_even_under_dropout(tasks):
    task = tasks("bert_sa")
    _, kept = gradients(task, dropout=True)
    _, redone = gradients(task, dropout=True, rematerialize=True)
    np.testing.assert_allclose(redone, kept, atol=1e-5)


@pytest.mark.parametrize("name", ["esim_lf", "bert_sa"])
def test_bfloat16_follows_float32_closely(tasks, name):
    task = tasks(name)
    loss, exact = gradients(task, dropout=True)
    rough_loss, rough = gradients(task, dropout=True, dtype="bfloat16")
    assert rough_loss == pytest.approx(loss, rel=0.03)
    assert 1e-4 < np.linalg.norm(rough - exact) / np.linalg.norm(exact) < 0.1


def test_the_average_is_the_plain_mean_at_first_and_then_decays():
    model, optimizer = nnx.Linear(2, 1, rngs=nnx.Rngs(0)), optax.sgd(0.1)
    graph, state = nnx.graphdef(model), initial_state(model, optimizer, averaged=True)
    step = make_step(
        model, lambda m, batch, _: m(batch.inputs)[:, 0] ** 2, optimizer, average_decay=0.75
    )
    seen = []
    for number in range(6):
        batch = Batch(np.eye(2, dtype=np.float32), Syntax(), None, np.ones(2, bool))
        state, _ = step(state, dispatch_of(batch, number))
        seen.append(np.array(state.params["kernel"]))
    expected = 0.75**2 * np.mean(seen[:4], axis=0) + 0.75 * 0.25 * seen[4] + 0.25 * seen[5]
    np.testing.assert_allclose(assemble(graph, state).kernel[...], expected, rtol=1e-5)


@pytest.fixture(scope="module")
def lowered(tasks, assets):
    """Exports a config's step for a platform. Each step is traced once, for all platforms."""

    @functools.cache
    def step_and_inputs(name, **options):
        task = tasks(name)
        optimizer = make_optimizer(samples.tiny_config(name, assets).optimizer, 10)
        model = nnx.eval_shape(lambda: task.build(nnx.Rngs(0)))
        stacking = Stacking(model)
        state = jax.eval_shape(
            lambda model: stacking.stacked(initial_state(model, optimizer), jax.numpy.stack), model
        )
        step = make_step(model, task.losses, optimizer, "accelerator", **options)
        batches = Batches(task.examples, 8, 0, Cluster(DEVICE_PROFILES["accelerator"]), 2)
        return jax.jit(step), state, DataLoader([batches], 4).build_dispatch([0], 4).stacked_batches

    @functools.cache
    def export(name, platform, **options):
        step, *inputs = step_and_inputs(name, **options)
        return jax.export.export(step, platforms=[platform])(*inputs)

    return export


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("name", [*FAMILIES, "premise_only"])
def test_the_step_lowers_with_bfloat16_matmuls_and_float32_softmax(lowered, name, platform):
    exported = lowered(name, platform, dtype="bfloat16", micro_batches=2)
    assert exported.platforms == (platform,)
    text = exported.mlir_module()
    assert re.search(r"dot_general.*bf16>, tensor<[\dx]*bf16>", text)
    assert re.search(r"stablehlo\.exponential.*f32", text)
    assert not re.search(r"stablehlo\.(exponential|log) .*bf16", text)


@pytest.mark.parametrize("name", FAMILIES)
def test_float32_asks_a_tpu_for_float32_matmuls_and_never_branches(lowered, name):
    text = lowered(name, "tpu").mlir_module()
    matmuls = re.findall(r"stablehlo\.dot_general.*", text)
    assert matmuls and all("precision = [HIGHEST, HIGHEST]" in line for line in matmuls)
    assert "stablehlo.case" not in text, "on a GPU, a branch would wait for the host"


def test_rematerialisation_computes_the_layers_again(lowered):
    plain = lowered("bert_sa", "tpu").mlir_module()
    redone = lowered("bert_sa", "tpu", rematerialize=True).mlir_module()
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
    assert devices.chosen_dtype("auto") == expected
    assert devices.chosen_dtype("float32") == "float32"
