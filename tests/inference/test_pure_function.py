"""`function` and `encode`: equal to `predict`, and usable under JAX's transformations."""

import jax
import numpy as np
import pytest

import nli_jax
from nli_jax import InputError
from tests.processes import run_python

PAIRS = [("The big cat sees a yak", "A cat sees"), ("a dog", "No zebra likes a hen"), ("", "a fox")]


def logits_of(model):
    return [list(found.logits.values()) for found in model.predict(PAIRS)]


@pytest.mark.parametrize(
    "name",
    ["da_sa", "esim_lf", "deiste", "tree", "dgem", "ngram", "bert_sa", "deberta_lf", "mtdnn"],
)
def test_apply_equals_predict_for_each_pair_and_has_gradients(name, trained):
    model = nli_jax.load(trained(name))
    (apply, params), inputs = model.function(), model.encode(PAIRS)

    def total_and_logits(params):
        logits = jax.vmap(apply, (None, 0))(params, inputs)
        return (logits[:, 0] - logits[:, 1]).sum(), logits

    gradients, by_pair = jax.jit(jax.grad(total_and_logits, has_aux=True))(params)
    np.testing.assert_allclose(by_pair, logits_of(model), atol=1e-5)
    sizes = [np.abs(gradient).sum() for gradient in jax.tree.leaves(gradients)]
    assert np.isfinite(sizes).all() and sum(sizes) > 0


def test_a_gradient_equals_a_finite_difference_and_the_model_is_untouched(trained):
    model = nli_jax.load(trained("bert"))
    (apply, params), inputs, before = model.function(), model.encode(PAIRS), logits_of(model)
    first = jax.jit(lambda params: apply(params, inputs)[0, 0])
    gradients = jax.grad(first)(params)
    up, down = (jax.tree.map(lambda p, g, s=s: p + s * g, params, gradients) for s in (1e-3, -1e-3))
    slope = sum((gradient**2).sum() for gradient in jax.tree.leaves(gradients))
    assert float(first(up) - first(down)) / 2e-3 == pytest.approx(float(slope), rel=0.02)
    assert logits_of(model) == before


def test_length_fixes_the_shapes_without_changing_the_logits(trained):
    model = nli_jax.load(trained("da_sa"))
    apply, params = model.function()
    inputs = model.encode(PAIRS, length=21)
    assert inputs.tokens.premise.ids.shape == inputs.tokens.hypothesis.ids.shape == (3, 21)
    np.testing.assert_allclose(jax.jit(apply)(params, inputs), logits_of(model), atol=1e-5)
    with pytest.raises(InputError, match="need 6 tokens"):
        model.encode(PAIRS, length=5)
    with pytest.raises(InputError, match="no pairs"):
        model.encode([])
    with pytest.raises(InputError, match="structure=True"):
        nli_jax.load(trained("da_sa"), structure=True).function()


ON_A_MESH = """
import sys
import jax, numpy as np, nli_jax
jax.config.update("jax_num_cpu_devices", 3)
for folder in sys.argv[1:]:
    model = nli_jax.load(folder)
    (apply, params), inputs = model.function(), model.encode({pairs})
    expected = jax.jit(apply)(params, inputs)
    for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
        mesh = jax.make_mesh((3,), ("data",), (kind,))
        placed = jax.device_put(params, jax.NamedSharding(mesh, jax.P()))
        sharded = jax.device_put(inputs, jax.NamedSharding(mesh, jax.P("data")))
        logits = jax.jit(apply)(placed, sharded)
        np.testing.assert_allclose(logits, expected, atol=1e-5)
        print(len(logits.sharding.device_set))
    rows = jax.P("data")
    by_device = jax.shard_map(apply, mesh=mesh, in_specs=(jax.P(), rows), out_specs=rows)
    np.testing.assert_allclose(jax.jit(by_device)(placed, sharded), expected, atol=1e-5)
"""


def test_apply_runs_on_a_mesh_of_either_kind_and_in_shard_map(trained):
    folders = trained("esim_lf"), trained("deberta_lf")
    printed = run_python(ON_A_MESH.format(pairs=PAIRS), *folders)
    assert printed.split() == ["3"] * 4
