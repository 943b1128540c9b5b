"""The rows that `benchmarks.accelerator` times or compiles, and the options of a timed run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from benchmarks.harness.model_sizes import DEBERTA_V3, MODERNBERT_BASE

CONFIGS = ("da_sa", "esim_sa", "deiste", "bert_lf", "bert_sa")


class Plan(NamedTuple):
    """The options that every trial of `benchmarks.accelerator` gets."""

    platform: str
    dtype: str
    quick: bool = False
    lengths: tuple[str, ...] = ("scitail", "mnli")  # The datasets whose lengths the pairs imitate.
    steps: int = 64  # The batches in one epoch of made-up pairs.
    seeds: int = 8
    pallas: bool = False
    steps_per_call: int = 0


class CompiledRow(NamedTuple):
    """A config whose training step, or whose prediction, --card compiles for a GPU."""

    config: str
    predicts: bool = False
    encoder: Mapping[str, Any] = {}  # The fields in which the encoder differs from BERT-base.
    batch_size: int = 0  # 0 keeps the config's batch size.
    seeds: int = 1
    length: int = 0  # The length of every pair. 0 gives the pairs SciTail's lengths.


_STEPS = {name: CompiledRow(name) for name in CONFIGS}
_STEPS["deberta"] = CompiledRow("deberta", encoder=DEBERTA_V3)
COMPILED_ROWS = {
    **_STEPS,
    "da_sa_together": CompiledRow("da_sa", seeds=8),
    "modernbert_8192": CompiledRow("bert", encoder=MODERNBERT_BASE, batch_size=1, length=8192),
    **{f"predict_{name}": row._replace(predicts=True) for name, row in _STEPS.items()},
}
