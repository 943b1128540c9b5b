"""Both forms of attention against Equation 4, over concatenated vectors, in float64 NumPy.

This file needs only JAX, Flax, Optax and jaxtyping (`pytest --noconftest`).
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from nli_jax.models.attention import KERNELS
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Batch, Syntax, WordIds, WordPairs
from nli_jax.models.registry import MODELS
from nli_jax.training.step import initial_state
from tests.stepping import dispatch_of, make_step

LENGTHS = {
    "ragged": [(7, 5), (1, 5), (7, 1), (3, 2)],
    "empty": [(0, 5), (7, 0), (0, 0), (2, 2)],
    "long": [(300, 17), (129, 260)],
}


def sample(lengths, swr_size=4, dtype=jnp.float32):
    """Returns both sentences' keys, values and SWRs, and their masks. Padding is not zero."""
    random, lengths = np.random.default_rng(0), np.array(lengths)
    masks = [np.arange(side.max()) < side[:, None] for side in lengths.T]

    def draw(size, dtype):
        return [random.normal(size=(*mask.shape, size)).astype(dtype) for mask in masks]

    return (draw(6, dtype), draw(3, dtype), draw(swr_size, np.float32)), masks


def equation_4(arrays, masks):
    keys, values, swrs = arrays
    premise, hypothesis = (np.concatenate(parts, -1) for parts in zip(keys, swrs, strict=True))
    scores = premise @ hypothesis.mT

    def attend(scores, values, mask):
        attended = np.zeros((*scores.shape[:2], values.shape[2]), scores.dtype)
        for pair in np.flatnonzero(mask.any(axis=1)):
            unmasked = scores[pair][:, mask[pair]]
            weights = np.exp(unmasked - unmasked.real.max(axis=1, keepdims=True))
            attended[pair] = weights / weights.sum(axis=1, keepdims=True) @ values[pair, mask[pair]]
        return attended

    return [
        *(scores, attend(scores, values[1], masks[1])),
        *(scores.mT, attend(scores.mT, values[0], masks[0])),
    ]


def numerical_gradients(arrays, masks, cotangents, most=40):
    """Yields (leaf, flat index, derivative) by the complex step, which is exact to rounding."""
    leaves, tree = jax.tree.flatten(jax.tree.map(lambda a: a.astype(np.complex128), arrays))
    for number, leaf in enumerate(leaves):
        for index in np.random.default_rng(number).permutation(leaf.size)[:most]:
            leaf.flat[index] += 1e-20j
            outputs = equation_4(tree.unflatten(leaves), masks)
            leaf.flat[index] -= 1e-20j
            total = sum(np.sum(o.imag * c) for o, c in zip(outputs, cotangents, strict=True))
            yield number, index, total / 1e-20


def check(kernel, arrays, masks, tolerance, most=40):
    def outputs_of(arrays):
        keys, values, swrs = arrays
        term = jnp.matmul(swrs[0], swrs[1].mT, precision="highest") if swrs[0].size else None
        return jax.tree.leaves(KERNELS[kernel](keys, values, masks, term))

    @jax.jit
    def with_gradients(arrays, cotangents):
        outputs, pull_back = jax.vjp(outputs_of, arrays)
        cotangents = [c.astype(o.dtype) for c, o in zip(cotangents, outputs, strict=True)]
        return outputs, jax.tree.leaves(pull_back(cotangents))

    expected = equation_4(jax.tree.map(lambda a: a.astype(np.float64), arrays), masks)
    # The scores get cotangents too, as in DEISTE; small ones, which cannot drown the others.
    random = np.random.default_rng(1)
    cotangents = [
        random.normal(0, deviation, array.shape)
        for deviation, array in zip([0.1, 1] * 2, expected, strict=True)
    ]
    with jax.default_matmul_precision("highest"):
        outputs, gradients = jax.device_get(with_gradients(arrays, cotangents))
    assert [output.dtype for output in outputs] == [jnp.float32, arrays[1][0].dtype] * 2
    np.testing.assert_allclose(outputs[0], expected[0], rtol=1e-5, atol=1e-5)
    for output, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output.astype(float), wanted, rtol=tolerance, atol=tolerance)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    for leaf, index, wanted in numerical_gradients(arrays, masks, cotangents, most):
        found = float(gradients[leaf].flat[index])
        assert found == pytest.approx(wanted, rel=tolerance, abs=tolerance), (leaf, index)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("rows", "swr_size"), [("ragged", 4), ("ragged", 0), ("empty", 4), ("long", 4)]
)
def test_values_and_gradients_match_equation_4(kernel, rows, swr_size):
    check(kernel, *sample(LENGTHS[rows], swr_size), 2e-5, most=4 if rows == "long" else 200)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 3e-3), (jnp.bfloat16, 4e-2)])
def test_scores_in_the_hundreds_keep_float32_precision(kernel, dtype, tolerance):
    arrays, masks = sample(LENGTHS["ragged"], dtype=dtype)
    for swrs in arrays[2]:
        swrs[..., 0] = 20  # Adds 400 to every score, where bfloat16's steps are 2.
    check(kernel, arrays, masks, tolerance)


def kernels_in(function, platform, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=[platform])(*arguments)
    return exported.mlir_module().count("@tpu_custom_call")


@pytest.mark.parametrize(
    ("platform", "lengths", "dtype", "kernels"),
    [
        ("tpu", LENGTHS["ragged"], jnp.float32, 2),
        ("tpu", LENGTHS["long"], jnp.bfloat16, 2),
        ("tpu", LENGTHS["long"], jnp.float32, 2),
        ("tpu", [(1024, 1024)], jnp.float32, 0),
        ("cuda", LENGTHS["ragged"], jnp.float32, 0),
    ],
)
def test_only_a_tpu_with_memory_for_the_pair_gets_the_kernels(platform, lengths, dtype, kernels):
    (keys, values, swrs), masks = sample(lengths, dtype=dtype)

    def total(arrays):
        alignments = KERNELS["pallas"](*arrays[:2], masks, arrays[2])
        return sum(array.sum() for array in jax.tree.leaves(alignments))

    assert kernels_in(jax.grad(total), platform, (keys, values, swrs[0] @ swrs[1].mT)) == kernels


ARCHITECTURES = {
    "da": {
        **{f"{block}_sizes": (4,) for block in ("attend", "compare", "aggregate")},
        **{f"{block}_dropout": 0.1 for block in ("attend", "compare", "aggregate")},
        "projection_size": 4,
    },
    "esim": {
        **{f"{lstm}_size": 3 for lstm in ("encoder", "inference")},
        **{f"{lstm}_layers": 1 for lstm in ("encoder", "inference")},
        **{"enhance_sizes": (4,), "output_sizes": (4,), "dropout": 0.1, "output_dropout": 0.1},
    },
    "deiste": {
        **{"hidden_size": 4, "position_size": 2, "position_table_size": 4, "wiring": "released"},
        **dict.fromkeys(("dynamic", "representation", "position"), True),
    },
}


def training_step(name, kernel, dtype="float32"):
    """Returns a tiny +SA model's pmapped step as a function of its state, and the state."""
    model = MODELS[name].build(
        **ARCHITECTURES[name],
        words=9,
        vector_size=5,
        train_vectors=True,
        attention_kernel=kernel,
        classes=2,
        fusion=Fusion("sa", 4, learn_scale=True),
        rngs=nnx.Rngs(0),
    )
    random, optimizer = np.random.default_rng(0), optax.sgd(1.0)
    model.embedding.table.set_value(jnp.asarray(random.normal(size=(9, 5))))
    (_, _, swrs), masks = sample(LENGTHS["empty"] * jax.local_device_count())
    words = WordPairs(*(WordIds(random.integers(2, 9, mask.shape) * mask) for mask in masks))
    batch = Batch(words, Syntax(term=swrs[0] @ swrs[1].mT), None, np.ones(len(masks[0]), bool))

    def losses(model, batch, rngs):
        return -nnx.log_softmax(model(batch.inputs, batch.syntax, rngs))[:, 0]

    step = make_step(model, losses, optimizer, dtype=dtype)
    return lambda state: step(state, dispatch_of(batch)), initial_state(model, optimizer)


@pytest.mark.parametrize(
    ("name", "dtype"), [("da", "bfloat16"), ("esim", "bfloat16"), ("deiste", "float32")]
)
def test_the_training_step_lowers_for_tpu_with_both_kernels(name, dtype):
    step, state = training_step(name, "pallas", dtype)
    assert kernels_in(step, "tpu", state) == 2


def test_a_step_changes_the_weights_alike_with_either_kernel():
    results = [step(state) for step, state in (training_step("deiste", k) for k in KERNELS)]
    for plain, fused in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(fused, plain, atol=1e-6)
