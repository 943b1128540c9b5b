"""Checks padding, batch shapes and the data loader against plain loops."""

import itertools

import jax
import numpy as np
import pytest

from nli_jax.data.flat import RaggedArray
from nli_jax.data.shapes import token_budgets_needed
from nli_jax.inference.encoded import EncodedSubwords
from nli_jax.models.inputs import Batch, Syntax
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches, Examples
from nli_jax.training.data_loader import DataLoader
from parser_port.nn.device_profile import DEVICE_PROFILES
from parser_port.nn.padding import FILLER, bucket_lengths

SEEDS = range(4)


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_padded_batch_is_what_padding_each_array_gives(seed, axes):
    random = np.random.default_rng(seed)
    arrays = [random.normal(size=shape) for shape in random.integers(0, 6, (20, axes))]
    flat, indices = RaggedArray.of(arrays), random.integers(FILLER, 20, 50)
    for shape in ((5,) * axes, (9,) * axes):
        expected = np.zeros((50, *shape))
        for row, index in zip(expected, indices, strict=True):
            if index != FILLER:
                row[tuple(map(slice, arrays[index].shape))] = arrays[index]
        np.testing.assert_array_equal(flat.padded(indices, *shape), expected)


@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (2, 0), (0,)])
def test_arrays_of_one_shape_are_padded_too(shape):
    flat, indices = RaggedArray.of([np.ones(shape), 2 * np.ones(shape)]), np.array([1, FILLER, 0])
    for more in (0, 2):
        expected = np.multiply.outer([2, 0, 1], np.pad(np.ones(shape), (0, more)))
        if expected.size:
            np.testing.assert_array_equal(flat.padded(indices, *expected.shape[1:]), expected)


def test_a_wide_matrix_without_rows_is_padded_too():
    """An empty premise gives +SA such an attention bias."""
    assert not RaggedArray.of([np.ones((0, 5))]).padded(np.array([0, FILLER]), 8, 8).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_subword_attention_bias_is_what_a_loop_over_cells_gives(seed):
    random, owners, biases = np.random.default_rng(seed), [], []
    for sizes in random.integers(0, 4, (9, 2)):
        first, second = (np.arange(1, n + 1).repeat(random.integers(0, 3, n)) for n in sizes)
        owners.append(np.array([[0, *first, 0, *0 * second], [0, *0 * first, 0, *second]]))
        biases.append(random.normal(size=sizes).astype(np.float32))
    encoded = EncodedSubwords(
        RaggedArray.of([pair[0] for pair in owners]), np.zeros(9), RaggedArray.of(owners)
    )
    indices, expected = np.array([*random.permutation(9), FILLER]), np.zeros((10, 16, 16))
    for row, index in zip(expected, indices[:-1], strict=False):
        for (i, p), (j, h) in itertools.product(*map(enumerate, owners[index])):
            if p and h:
                row[i, j] = row[j, i] = biases[index][p - 1, h - 1]
    found = encoded.attention_bias(indices, RaggedArray.of(biases), indices, (16,))
    np.testing.assert_array_equal(found, expected)


def numbered(seed, count=2000):
    """Returns examples whose rows repeat the example's index, as wide as the padded shape."""
    tokens = np.random.default_rng(seed).negative_binomial(5, (0.2, 0.3), (count, 2))

    def collate(request):
        indices = request.indices.astype(np.int32)
        values = indices[:, None].repeat(sum(request.shape), 1).astype(np.float32)
        return Batch(values, Syntax(), indices, indices >= 0)

    return Examples(bucket_lengths(tokens), collate, tokens)


@pytest.mark.parametrize("device_profile", DEVICE_PROFILES)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_devices_rows_fit_their_shape_in_any_epoch(seed, device_profile):
    examples = numbered(seed)
    batches = Batches(
        examples, 127, seed, Cluster(DEVICE_PROFILES[device_profile], local_devices=2)
    )
    packed, loader = 0, DataLoader([batches], 1)
    for step in range(10 * batches.order.steps_per_epoch):
        tokens, shape = examples.tokens[batches.order[step]], loader.shape([step])
        assert (tokens <= shape[:2]).all()
        for local in (tokens[:64], tokens[64:]):
            assert (local.sum(axis=0) <= 64 * np.array(shape[2:])).all()
        packed += shape[2:] != shape[:2]
    assert packed > step / 2


def test_a_token_budget_is_the_fullest_slices_mean_rounded_up():
    tokens = np.array([[9]] * 32 + [[16]] * 31 + [[17]])
    assert token_budgets_needed(tokens, 1, np.array([32])) == 14
    assert token_budgets_needed(tokens, 2, np.array([32])) == 18
    assert token_budgets_needed(tokens[:4], 1, np.array([32])) == 32, (
        "a small batch is not worth packing"
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_rare_shapes_join_larger_ones_at_little_cost(seed):
    batches = Batches(
        numbered(seed, 4000), 16, seed, Cluster(DEVICE_PROFILES["cpu"]._replace(packs=False))
    )
    tight = [batches.tight_shape(step) for step in range(2 * batches.order.steps_per_epoch)]
    padded = list(map(batches.shapes.fit, tight))
    assert np.greater_equal(padded, tight).all() and np.sum(padded) < 1.02 * np.sum(tight)
    assert len(set(padded)) < 0.8 * len(set(tight))


def test_each_host_builds_only_its_local_rows():
    hosts = [
        Batches(numbered(0), 10, 3, Cluster(DEVICE_PROFILES["cpu"], 3, n, 2)) for n in range(3)
    ]
    parts = [host.build(7) for host in hosts]
    assert [len(part.real) for part in parts] == [4, 4, 4]
    rows = np.concatenate([part.targets[part.real] for part in parts])
    np.testing.assert_array_equal(rows, hosts[0].order[7])


@pytest.mark.parametrize("steps_per_call", [1, 5])
def test_dispatches_hold_every_seeds_batches_in_order_and_end_at_each_pause(steps_per_call):
    cluster = Cluster(DEVICE_PROFILES["accelerator"], local_devices=2)
    seeds = [Batches(numbered(0, 90), 7, seed, cluster) for seed in (0, 2**32 - 1)]
    steps, ends = [0, 3], []
    for dispatch in DataLoader(seeds, steps_per_call).prefetch(steps, 20, lambda n: n - n % 8 + 8):
        devices = [
            jax.tree.map(lambda words, n=n: words[n], dispatch.stacked_batches) for n in range(2)
        ]
        for index in range(devices[0].steps):
            entry = devices[0].entry(index)
            assert entry.seeds.tolist() == [0, 2**32 - 1] and entry.step_numbers.tolist() == steps
            parts = [
                device.batches(device.layouts[entry.layout], entry.offset) for device in devices
            ]
            values, _, indices, mask = jax.tree.map(lambda *x: np.concatenate(x, axis=1), *parts)
            assert (values == indices[..., None]).all()
            for number, (seed, step) in enumerate(zip(seeds, steps, strict=True)):
                np.testing.assert_array_equal(indices[number, mask[number]], seed.order[step])
            steps = [step + 1 for step in steps]
        ends.append(steps[0])
    assert ends[-1] == 20 and {5, 8, 13, 16} <= set(ends)
    assert max(np.diff([0, *ends])) > steps_per_call // 2
