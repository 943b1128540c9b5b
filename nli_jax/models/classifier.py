"""Defines the base class of most models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flax import nnx

from nli_jax.models.inputs import Syntax

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class Classifier(nnx.Module):
    """Represents each pair as one vector, and maps that to logits with the layer `output`."""

    output: nnx.Linear

    def represent(
        self, inputs: Any, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch size"]:
        """Returns each pair's vector, which `output` reads and `Predictor.embed` returns."""
        raise NotImplementedError

    def __call__(
        self, inputs: Any, syntax: Syntax, rngs: nnx.Rngs | None = None
    ) -> Float[Array, "batch classes"]:
        return self.output(self.represent(inputs, syntax, rngs))
