"""Trains with a plain Optax loop over nli-jax's data, parser and model. It needs no download.

python own_loop.py
"""

import tempfile
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

import nli_jax

data = nli_jax.Prepared(nli_jax.get_config("quickstart"))  # Tokenises and parses, once.
model = data.new_model()
optimizer = nnx.Optimizer(model, optax.adamw(3e-3), wrt=nnx.Param)


def smoothed_loss(model: Any, batch: nli_jax.Batch, rngs: nnx.Rngs) -> jax.Array:
    logits = model(batch.inputs, batch.syntax, rngs)
    targets = optax.smooth_labels(jax.nn.one_hot(batch.targets, len(data.labels)), 0.1)
    return optax.softmax_cross_entropy(logits, targets).mean(where=jnp.asarray(batch.real))


@nnx.jit
def step(model: Any, optimizer: nnx.Optimizer, batch: nli_jax.Batch, rngs: nnx.Rngs) -> None:
    optimizer.update(model, nnx.grad(smoothed_loss)(model, batch, rngs))


@nnx.jit
def correct_and_total(model: Any, batch: nli_jax.Batch) -> jax.Array:
    predicted = model(batch.inputs, batch.syntax).argmax(axis=1)
    return jnp.array([(predicted == batch.targets) & batch.real, batch.real]).sum(axis=1)


rngs = nnx.Rngs(dropout=0)
for epoch in range(4):
    for batch in data.batches("train", epoch):
        step(model, optimizer, batch, rngs)
    correct, total = jnp.array([correct_and_total(model, b) for b in data.batches("dev")]).sum(
        axis=0
    )
    print(f"epoch {epoch + 1}, dev accuracy: {correct / total:.3f}")

with tempfile.TemporaryDirectory() as folder:
    data.save(model, folder)
    pair = ("The judge praised the nurse.", "The nurse praised the judge.")
    print(*pair, nli_jax.load(folder).predict([pair])[0].label)
