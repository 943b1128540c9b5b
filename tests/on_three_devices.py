"""Checks the step on three devices. It is a script, as the device count is fixed at start-up."""

import jax
import numpy as np
import optax
from flax import nnx

from nli_jax.models.baselines import OneSentence
from nli_jax.models.bert import BertClassifier
from nli_jax.models.fusion import Fusion
from nli_jax.models.inputs import Batch, PiecePairs, Syntax, WordIds, WordPairs
from nli_jax.models.stacked_layers import Stacking
from nli_jax.training.step import initial_state
from nli_jax.training.tasks.pair_examples import pair_losses
from parser_port.nn.dropout import dropout
from parser_port.nn.local_devices import replicate
from tests import samples
from tests.stepping import dispatch_of, make_step

assert jax.local_device_count() == 3


def losses(model, batch, rngs):
    return model(dropout(batch.inputs, 0.5, rngs))[:, 0]


# With SGD at rate 1 from zero, each weight counts the devices whose mask kept its input.
model = nnx.Linear(64, 1, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))
before = replicate(initial_state(model, optax.sgd(1.0)))
step = make_step(model, losses, optax.sgd(1.0))
after, _ = step(
    before, dispatch_of(Batch(np.ones((3, 64), np.float32), Syntax(), None, np.ones(3, bool)))
)
replicas = [np.asarray(shard.data) for shard in after.params["kernel"].addressable_shards]
assert len(replicas) == 3
assert all(np.array_equal(replica, replicas[0]) for replica in replicas)
assert set(np.rint(-1.5 * replicas[0]).ravel()) == {0, 1, 2, 3}
assert before.params["kernel"].is_deleted(), "the state was not donated"


def changes_of(model, losses, optimizer, batch, **options):
    """Returns the change that one step makes, after checking that all devices agree on it."""
    start = jax.tree.map(np.array, Stacking(model).stacked(initial_state(model, optimizer)))
    step = make_step(model, losses, optimizer, **options)
    after, _ = step(replicate(jax.tree.map(np.copy, start)), dispatch_of(batch))
    for leaf in jax.tree.leaves(after):
        assert all(np.array_equal(shard.data, leaf) for shard in leaf.addressable_shards)
    return np.hstack(
        [a.ravel() for a in jax.tree.leaves(optax.tree.sub(after.params, start.params))]
    )


def assert_same_changes(*given, **option):
    plain, optimised = changes_of(*given), changes_of(*given, **option)
    np.testing.assert_allclose(optimised, plain, atol=1e-5)
    assert np.abs(plain).max() > 1e-2


# Summing gradients inside the loop over layers gives the same result as summing after it.
ids, common = np.arange(2, 20).reshape(3, 6), (Syntax(), np.array([0, 1, 0]), np.ones(3, bool))
sizes = {"classes": 2, "fusion": Fusion()}
encoder = samples.TINY_BERT | {"num_hidden_layers": 3}
bert = samples.randomised(
    lambda: BertClassifier(encoder=encoder, pooled_dropout=0, rngs=nnx.Rngs(0), **sizes), 0
)
batch = Batch(PiecePairs(ids, 0 * ids, ids > 0), *common)
assert_same_changes(bert, pair_losses, optax.sgd(1.0), batch, device_profile="accelerator")

# Each device sees different words, and must also update the rows that the others use.
sizes |= {"words": 99, "vector_size": 4, "hidden_size": 3, "train_vectors": True}
words = samples.randomised(lambda: OneSentence(sentence="premise", rngs=nnx.Rngs(0), **sizes), 0)
batch = Batch(WordPairs(WordIds(ids), WordIds(ids[:, :2])), *common)
assert_same_changes(words, pair_losses, optax.sgd(1.0), batch, skips_rows=True)
