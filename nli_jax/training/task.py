"""What the loop needs to know of the thing that it trains."""

from pathlib import Path
from typing import Any, Protocol

from flax import nnx
from jaxtyping import Array, Float

from nli_jax.training.step import Batch


class Task(Protocol):
    unit: str  # What an example is called in the progress bar.
    metric: str  # The dev score that picks the best model; higher is better.
    data_digest: str  # Changes when the training or dev data does.

    size: int  # The number of training examples.
    steps_per_epoch: int

    def build(self, rngs: nnx.Rngs) -> Any:
        """The model with random weights. It is also called abstractly, for shapes alone."""

    def initial_model(self, rngs: nnx.Rngs) -> Any:
        """The model at step 0, pretrained parts included."""

    def batch(self, step: int) -> Batch:
        """Depends only on the seed and `step`."""

    def losses(self, model: Any, examples: Any, rngs: nnx.Rngs) -> Float[Array, " batch"]: ...

    def score_dev(self, model: Any) -> dict[str, float]:
        """All hosts call it together. The methods below run on the leader alone."""

    def save_description(self, folder: Path) -> None:
        """Writes all of the model folder but its weights."""

    def save_weights(self, model: Any, folder: Path) -> None: ...

    def final_results(self, folder: Path) -> dict[str, Any]:
        """Scores the saved model, by split."""
