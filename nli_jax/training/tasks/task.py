"""What the loop needs to know of the thing that it trains."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from flax import nnx

from nli_jax.models.inputs import Batch
from nli_jax.training.batches import Examples

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class Task(Protocol):
    unit: str  # What an example is called in the progress bar.
    metric: str  # The dev score that picks the best model; higher is better.
    data_digest: str  # Changes when the training or dev data does.

    size: int  # Of the training split. Made pairs do not count, or a subset could pass for more.
    examples: Examples

    def build(self, rngs: nnx.Rngs) -> Any:
        """The model with random weights. It is also called abstractly, for shapes alone."""

    def initial_model(self, rngs: nnx.Rngs) -> Any:
        """The model at step 0, pretrained parts included."""

    def losses(self, model: Any, batch: Batch, rngs: nnx.Rngs) -> Float[Array, " batch"]: ...

    def score_dev(self, model: Any) -> dict[str, float]:
        """The scores on dev.

        All hosts call it together. The methods below run on the leader alone.
        """

    def save_description(self, folder: Path) -> None:
        """Writes all of the model folder but its weights."""

    def save_weights(self, model: Any, folder: Path) -> None: ...

    def final_results(self, folder: Path, predictions: Path) -> dict[str, Any]:
        """Scores the saved model, by split. It may write files into the folder `predictions`."""
