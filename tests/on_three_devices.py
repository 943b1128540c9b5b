"""Run by test_hosts in a process of its own, since the device count is fixed at start-up."""

import jax
import numpy as np
import optax
from flax import nnx

from nli_jax.data.batch import Batch
from nli_jax.models.inputs import Syntax
from nli_jax.training.step import initial_state
from parser_port.nn.dropout import dropout
from parser_port.nn.local_devices import replicate
from tests.stepping import bundle_of, make_step

assert jax.local_device_count() == 3


def losses(model, batch, rngs):
    return model(dropout(batch.inputs, 0.5, rngs))[:, 0]


# With SGD at rate 1 from zero, each weight counts the devices whose mask kept its input.
model = nnx.Linear(64, 1, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))
before = replicate(initial_state(model, optax.sgd(1.0)))
step = make_step(model, losses, optax.sgd(1.0))
after, _ = step(
    before, bundle_of(Batch(np.ones((3, 64), np.float32), Syntax(), None, np.ones(3, bool)))
)
replicas = [np.asarray(shard.data) for shard in after.params["kernel"].addressable_shards]
assert len(replicas) == 3
assert all(np.array_equal(replica, replicas[0]) for replica in replicas)
assert set(np.rint(-1.5 * replicas[0]).ravel()) == {0, 1, 2, 3}
assert before.params["kernel"].is_deleted(), "the state was not donated"
