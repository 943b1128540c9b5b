"""What the benchmarks need of a config, in a form that loads without `ml_collections`."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from nli_jax.training.optimizers import OptimizerSettings


class Recipe(NamedTuple):
    model: dict[str, Any]
    fusion: str
    batch_size: int
    max_pieces: int
    optimizer: OptimizerSettings

    @classmethod
    def of(cls, config: Any) -> Self:
        model = json.loads(json.dumps(config.model.to_dict()))
        sizes = config.train.batch_size, config.data.get("max_pieces", 0)
        return cls(model, config.syntax.fusion, *sizes, OptimizerSettings(**config.optimizer))

    @property
    def is_bert(self) -> bool:
        return self.model["name"] == "bert"


# Copied from the configs of these names. A test keeps them equal.
RECIPES = {
    name: Recipe(**fields | {"optimizer": OptimizerSettings(**fields["optimizer"])})
    for name, fields in json.loads(Path(__file__).with_suffix(".json").read_text()).items()
}
