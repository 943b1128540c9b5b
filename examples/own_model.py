"""Defines a new syntax-aware model in a file that is also its config. It needs no download.

python own_model.py                                          # trains it, and predicts
nli-jax --config=own_model.py --config.syntax.fusion=lf      # or as any other config
nli-jax evaluate --import=own_model.py --model=WORKDIR --data=demonstration
"""

import tempfile

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

import nli_jax
from nli_jax.config import extend


class Mismatch(nnx.Module):
    """Finds the hypothesis word that differs most from the premise words that it attends to.

    Under +SA, words attend to those with the same role in the tree.
    """

    def __init__(
        self,
        *,
        size: int,  # `size` and `dropout` come from the config.
        dropout: float,
        words: int,  # nli-jax gives the rest.
        vector_size: int,
        classes: int,
        fusion: nli_jax.Fusion,
        rngs: nnx.Rngs,
    ):
        self.dropout = dropout
        self.embedding = nli_jax.WordEmbedding(words, vector_size, False, size, rngs)
        self.key = nnx.Linear(size, size, kernel_init=nnx.initializers.normal(0.01), rngs=rngs)
        self.term = nli_jax.SyntacticTerm(fusion)
        self.compare = nnx.Linear(size, size, rngs=rngs)
        self.output = nnx.Linear(fusion.widened(size), classes, rngs=rngs)

    def represent(
        self, inputs: nli_jax.WordPairs, syntax: nli_jax.Syntax, rngs: nnx.Rngs | None = None
    ) -> jax.Array:
        vectors, masks = self.embedding(inputs), [sentence.mask for sentence in inputs]
        keys = [self.key(sentence) for sentence in vectors]
        _, hypothesis = nli_jax.align(keys, vectors, masks, self.term(syntax))
        mismatch = nnx.relu(self.compare(jnp.abs(vectors[1] - hypothesis.attended)))
        worst = nli_jax.dropout(nli_jax.masked_max(mismatch, masks[1]), self.dropout, rngs)
        return nli_jax.late_fusion([worst], syntax)

    def __call__(
        self, inputs: nli_jax.WordPairs, syntax: nli_jax.Syntax, rngs: nnx.Rngs | None = None
    ) -> jax.Array:
        return self.output(self.represent(inputs, syntax, rngs))


nli_jax.register_model("mismatch", Mismatch)


def get_config() -> ConfigDict:
    return extend(
        "nli_base",
        data={"name": "demonstration"},
        vectors="random",
        syntax={"fusion": "sa"},
        model={"name": "mismatch", "size": 32, "dropout": 0.1},
        train={"epochs": 3},
        optimizer={"learning_rate": 1e-2},
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workdir:
        results = nli_jax.train_and_evaluate(get_config(), workdir)
        print(f"test accuracy: {results['test']['accuracy']:.3f}")
        pair = ("The judge praised the nurse.", "The nurse praised the judge.")
        print(*pair, nli_jax.load(workdir).predict([pair])[0].label)
