"""Uses entailment as the reward of a policy, inside one jitted REINFORCE step.

python reward.py [MODEL]

The policy chooses a word for the end of a hypothesis. Sampling, scoring and the update all run on
the device, as they would with a language model for a policy.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax

import nli_jax

PREMISE = "The judge praised the nurse."
WORDS = ["pilot", "nurse", "judge", "farmer"]
SAMPLES = 8

model = nli_jax.load(sys.argv[1] if len(sys.argv) > 1 else "cross-encoder/nli-deberta-v3-xsmall")
apply, params = model.function()
candidates = model.encode([(PREMISE, f"The judge praised the {word}.") for word in WORDS])
entailment = model.labels.index("entailment")
optimizer = optax.adam(0.3)


@jax.jit  # The weights are an argument, or they would be compiled into the program as constants.
def step(policy: jax.Array, state: Any, params: Any, key: jax.Array) -> tuple[jax.Array, Any]:
    chosen = jax.random.categorical(key, policy, shape=(SAMPLES,))
    inputs = jax.tree.map(lambda array: jnp.asarray(array)[chosen], candidates)
    rewards = jax.nn.softmax(apply(params, inputs))[:, entailment]

    def loss(policy: jax.Array) -> jax.Array:
        return -jnp.mean((rewards - rewards.mean()) * jax.nn.log_softmax(policy)[chosen])

    updates, state = optimizer.update(jax.grad(loss)(policy), state)
    return policy + updates, state


policy = jnp.zeros(len(WORDS))
state = optimizer.init(policy)
for key in jax.random.split(jax.random.key(0), 20):
    policy, state = step(policy, state, params, key)
print(f"The policy says: The judge praised the {WORDS[int(policy.argmax())]}.")
