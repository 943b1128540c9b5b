"""Defines the interface between the training loop and what it trains."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from flax import nnx

from nli_jax.models.inputs import Batch
from nli_jax.training.batches import Examples

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class Task(Protocol):
    """Gives the training loop a model, its training examples, its loss and its evaluation."""

    unit: str  # What an example is called in the progress bar.
    metric: str  # The dev score that picks the best model; higher is better.
    data_digest: str  # Changes when the training or dev data does.
    size: int  # The training split's size without made pairs, which would disguise a subset.
    examples: Examples

    def build(self, rngs: nnx.Rngs) -> Any:
        """Returns the model with random weights. It must also work under `nnx.eval_shape`."""

    def initial_model(self, rngs: nnx.Rngs) -> Any:
        """Returns the model at step 0, with its pretrained parts loaded."""

    def losses(self, model: Any, batch: Batch, rngs: nnx.Rngs) -> Float[Array, " batch"]:
        """Returns the loss of each row of `batch`, padding rows included."""

    def score_dev(self, model: Any) -> dict[str, float]:
        """Returns the model's scores on the dev split. All hosts must call it together."""

    def save_description(self, folder: Path) -> None:
        """Writes every file of the model folder except the weights. Only process 0 calls it."""

    def save_weights(self, model: Any, folder: Path) -> None:
        """Writes the weights into the model folder. Only process 0 calls it."""

    def final_results(self, folder: Path, predictions: Path) -> dict[str, Any]:
        """Returns the scores by split of the model saved in `folder`. Only process 0 calls it.

        It may write prediction files into the folder `predictions`.
        """
