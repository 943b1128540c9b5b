"""The peer's side of `benchmarks.accelerator`. Its batches and syntax are ready beforehand."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness.recipes import RECIPES
from benchmarks.harness.timing import Task
from benchmarks.peers.inputs import Sentences
from benchmarks.peers.trial import PeerTrial
from benchmarks.peers.updates import Update
from benchmarks.peers.word_models import WORD_MODELS
from benchmarks.settings import Plan

_CLASSES = 2


class Training(PeerTrial):
    """Each batch is cut to its longest sentence and pinned. Only its transfer is timed."""

    def __init__(self, name: str, plan: Plan, compile_mode: str | None, ours: dict[str, Any]):
        super().__init__("cuda" if plan.platform == "gpu" else "cpu", plan.dtype)
        self._recipe = recipe = RECIPES[name]
        sets = {n: list(map(self._trimmed, batches)) for n, batches in ours["batches"].items()}
        if recipe.is_bert:
            from benchmarks.peers import bert

            encoder, (_, syntax, _) = ours["sizes"]["encoder"], sets["scitail"][0]
            self._model: nn.Module = (
                bert.BiasedBert(encoder, _CLASSES)
                if recipe.fusion == "sa"
                else bert.Bert(encoder, _CLASSES, syntax.shape[1])
            )
        else:
            self._model = WORD_MODELS[recipe.model["name"]](ours["sizes"], _CLASSES, self.device)
        self._update = Update(self._model.to(self.device).train(), recipe.optimizer, self.device)
        if compile_mode:
            self._model.compile(mode=compile_mode, dynamic=True)
        self.tasks = {n: Task(functools.partial(self._run, b), len(b)) for n, b in sets.items()}

    def _host(self, array: np.ndarray) -> Tensor:
        tensor = torch.tensor(array, dtype=torch.long if array.dtype == np.int32 else None)
        return tensor.contiguous().pin_memory() if self.device == "cuda" else tensor

    def _trimmed(self, batch: dict[str, Any]) -> tuple[Any, Any, Tensor]:
        arrays, syntax = batch["ids"], batch["syntax"]
        masks = [arrays[2]] * 3 if self._recipe.is_bert else [ids != 0 for ids in arrays]
        lengths = [mask.sum(axis=1) for mask in masks]
        inputs = [
            Sentences(self._host(array[:, : own.max()].astype(np.int32)), torch.tensor(own))
            for array, own in zip(arrays, lengths, strict=True)
        ]
        if self._recipe.fusion == "sa":
            syntax = self._host(syntax[:, : lengths[0].max(), : lengths[1].max()])
        elif self._recipe.fusion == "lf":
            syntax = self._host(syntax.reshape(len(syntax), -1))
        return inputs, syntax, self._host(batch["gold"])

    def _sent(self, tensor: Tensor | None) -> Any:
        return None if tensor is None else tensor.to(self.device, non_blocking=True)

    def _run(self, batches: list, passes: int) -> None:
        for sides, syntax, targets in batches * passes:
            inputs: Any = [side._replace(ids=self._sent(side.ids)) for side in sides]
            if self._recipe.is_bert:
                names = ("input_ids", "token_type_ids", "attention_mask")
                inputs = {name: side.ids for name, side in zip(names, inputs, strict=True)}
            loss = self.backward(self._model, inputs, self._sent(syntax), self._sent(targets))
            self._update()
        self.wait_for(loss)

    def measure(self) -> dict[str, Any]:
        size = self._recipe.batch_size
        return self.memory() | {
            name: task.summary() | {"pairs_per_second": size / task.seconds}
            for name, task in self.tasks.items()
        }
