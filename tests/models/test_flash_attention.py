"""The fused GPU kernel, in Pallas's interpreter, against NumPy and against XLA's attention."""

import functools

import jax
import numpy as np
import pytest
from flax import nnx
from jax.experimental import pallas

from benchmarks.harness.model_sizes import DEBERTA_V3, MODERNBERT_BASE
from nli_jax.models import flash_attention
from nli_jax.models.attention import align, align_on_gpu
from nli_jax.models.encoders import attention
from nli_jax.models.encoders.table import build_encoder
from nli_jax.models.inputs import PiecePairs
from nli_jax.runtime.cards import CARDS, compile_only_devices
from parser_port.nn.device_profile import KernelLimits, current_device_profile
from tests import samples

SIZES = samples.TINY_BERT | {"hidden_size": 32, "max_position_embeddings": 128}
ENCODERS = {
    "bert": SIZES,
    "deberta": DEBERTA_V3 | SIZES | {"model_type": "deberta-v2", "position_buckets": 8},
    "modernbert": MODERNBERT_BASE
    | SIZES
    | {"model_type": "modernbert", "local_layers": "10", "local_attention": 6},
    "bart": SIZES
    | {"model_type": "bart", "decoder_layers": 1, "decoder_attention_heads": 2}
    | {"decoder_ffn_dim": 8, "num_hidden_layers": 1},
}


def mask_of(length, *lengths):
    return np.arange(length) < np.array(lengths)[:, None]


@pytest.fixture
def kernels(tokamax, monkeypatch):
    """Has Pallas interpret its kernels, and lists their names."""
    names, call, program_id = [], pallas.pallas_call, pallas.program_id

    def interpreted(kernel, *given, name, **options):
        def with_ids_first(*refs):  # The interpreter knows a program's place only outside loops.
            with monkeypatch.context() as patched:
                ids = program_id(0), program_id(1)
                patched.setattr(pallas, "program_id", lambda n: ids[n] if n < 2 else program_id(n))
                kernel(*refs)

        names.append(name)
        return call(with_ids_first, *given, name=name, **options | {"interpret": True})

    monkeypatch.setattr(pallas, "pallas_call", interpreted)
    with jax.default_matmul_precision("F32_F32_F32"):
        yield names


@pytest.mark.parametrize("drops", [False, True])
def test_the_kernel_is_the_formula(kernels, drops):
    random = np.random.default_rng(0)
    query, key, value = random.normal(size=(3, 2, 2, 128, 24)).astype(np.float32)
    bias = random.normal(0, 3, (2, 2, 128, 128)).astype(np.float32)
    mask, kept = mask_of(128, 128, 126)[:, None, None], random.random(bias.shape) > 0.3 * drops
    attend = functools.partial(flash_attention.attend, scale=0.3, window=(9, 2))
    found = jax.jit(attend)(query, key, value, mask, bias, kept=kept if drops else None)
    allowed = mask & (np.tri(128, k=2) - np.tri(128, k=-10) > 0)
    scores = np.where(allowed, 0.3 * query.astype(float) @ key.swapaxes(2, 3) + bias, -np.inf)
    np.testing.assert_allclose(found, samples.softmax(scores) * kept @ value, atol=1e-5)
    assert kernels


def assert_close(found, expected):
    for actual, wanted in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=2e-4 * (1 + np.abs(wanted).max()))


def loss_and_gradients(name, fused_from):
    """Differentiates an encoder under dropout and +SA, on a full, a short and an empty row."""
    random, mask = np.random.default_rng(0), mask_of(128, 128, 21, 0)
    ids, target = random.integers(4, 20, mask.shape), random.normal(size=(*mask.shape, 32))
    encoder = samples.randomised(lambda: build_encoder(ENCODERS[name], nnx.Rngs(0)), 0, 0.2)
    for _, module in nnx.iter_modules(encoder):
        if hasattr(module, "fused"):
            module.fused = KernelLimits(fused_from, 512)

    def loss(encoder, bias):
        states = encoder(PiecePairs(ids, 0 * ids, mask), nnx.Rngs(dropout=0), bias)
        return (states * target * mask[..., None]).sum()

    bias = attention.Bias(random.normal(size=(3, 128, 128)), random.normal(size=(encoder.depth, 2)))
    return jax.jit(jax.value_and_grad(loss, (0, 1)))(encoder, bias)


@functools.cache
def without_the_kernel(name):
    with jax.default_matmul_precision("F32_F32_F32"):
        return loss_and_gradients(name, fused_from=129)


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_has_the_same_gradients_through_the_kernel(name, kernels):
    expected = without_the_kernel(name)
    assert not kernels
    assert_close(loss_and_gradients(name, fused_from=128), expected)
    assert any("vjp" in name for name in kernels)


@pytest.mark.parametrize("name", ["deberta", "modernbert"])
def test_a_long_pairs_queries_run_in_blocks_with_the_same_gradients(name, monkeypatch):
    expected = without_the_kernel(name)
    monkeypatch.setattr(attention, "LONG_PAIR", 64)
    monkeypatch.setattr(attention, "QUERY_BLOCK", 32)
    # Another precision, which a CPU ignores, so that the layers are traced again.
    with jax.default_matmul_precision("highest"):
        assert_close(loss_and_gradients(name, fused_from=129), expected)


def test_two_sentences_align_alike_through_the_kernel(kernels):
    random = np.random.default_rng(0)
    masks = mask_of(128, 128, 5, 0), mask_of(64, 33, 0, 7)
    keys, values = ([random.normal(size=(3, n, size)) for n in (128, 64)] for size in (20, 16))

    def loss(how, *arrays):
        both = zip(how(*arrays[:2], masks, arrays[2]), masks, strict=True)
        return sum((side.attended**2 * mask[..., None]).sum() for side, mask in both)

    found, expected = (
        jax.jit(jax.value_and_grad(functools.partial(loss, how), (0, 1, 2)))(
            keys, values, np.random.default_rng(1).normal(0, 9, (3, 128, 64))
        )
        for how in (functools.partial(align_on_gpu, limits=KernelLimits(64, 512)), align)
    )
    assert_close(found, expected)
    assert any("vjp" in name for name in kernels)


@pytest.mark.parametrize(
    ("card", "dtype"), [("l4", "bfloat16"), ("a100", "bfloat16"), ("a100", "float32")]
)
def test_the_widest_head_fits_the_cards_shared_memory(h100, tokamax, card, dtype):
    """An H100 has more than either. Only prediction takes the kernel in float32."""
    (device,) = compile_only_devices(CARDS[card])
    device_profile, place = (
        current_device_profile(device=device),
        jax.sharding.SingleDeviceSharding(device),
    )
    size = device_profile.fused_attention.widest_head // (4 if dtype == "float32" else 1)

    def total(heads, bias):
        assert flash_attention.supports(heads, device_profile.fused_attention)
        mask = bias[:, :1, :1] > 0
        return flash_attention.attend(heads, 2 * heads, 3 * heads, mask, bias, 1.0).sum()

    trains = dtype == "bfloat16"
    heads = jax.ShapeDtypeStruct((2, 2, 256, size), dtype, sharding=place)
    bias = jax.ShapeDtypeStruct((2, 2, 256, 256), "float32", sharding=place)
    precision = device_profile.bfloat16_precision if trains else device_profile.prediction_precision
    with jax.default_matmul_precision(precision):
        compiled = (
            jax.jit(jax.grad(total, (0, 1)) if trains else total).lower(heads, bias).compile()
        )
    assert "triton" in compiled.as_text()
