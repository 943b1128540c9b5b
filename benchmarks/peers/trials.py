"""The peer's side of each row. `compile_mode` is `torch.compile`'s, or None to run eagerly."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from benchmarks.harness.timing import Task
from benchmarks.peers.inputs import Sentences
from benchmarks.peers.parser import ParserEncoder
from benchmarks.peers.trial import PeerTrial
from benchmarks.peers.updates import Update
from benchmarks.peers.word_models import WORD_MODELS
from benchmarks.settings import ONNX, PARSER_TAGS, PUBLISHED_PARSER, VECTOR_SIZE, Row, Settings
from benchmarks.speed.workload import Workload
from nli_jax.config import get_config
from nli_jax.data.pairs import Pair

Collate = Callable[[Sequence[int]], Any]


def _word_ids(
    workload: Workload, pairs: Sequence[Pair], spelling: Callable[[str], str]
) -> tuple[int, list[list[Tensor]]]:
    """The training vocabulary's size, and the ids of the premises and of the hypotheses."""
    tokens = {t for pair in workload.train for s in pair.sentences for t in s.tokens or ()}
    ids = {word: number for number, word in enumerate(sorted(set(map(spelling, tokens))), 2)}
    return len(ids) + 2, [
        [torch.tensor([ids[spelling(token)] for token in s.tokens or ()]) for s in side]
        for side in zip(*(pair.sentences for pair in pairs), strict=True)
    ]


class Training(PeerTrial):
    """Steps on the pairs of our sampled `batches`, each padded to its longest sentence.

    A `run` row works as the original does: the parser is in every step, and BERT's pairs are
    padded to the limit. Its tags cost it nothing, while ours come from a tagger.
    """

    def __init__(
        self, row: Row, settings: Settings, compile_mode: str | None, batches: list[list[int]]
    ):
        if not batches:
            raise RuntimeError("Our side failed before it sampled the batches.")
        super().__init__(settings.device, settings.dtype)
        workload, config = Workload.load(settings.workload).for_row(row), get_config(row.config)
        pairs = [workload.train[index] for batch in batches for index in batch]
        places = iter(range(len(pairs)))
        self._batches = [[next(places) for _ in batch] for batch in batches]
        self.tasks, self._fusion = {"step": Task(self._run, len(batches))}, config.syntax.fusion
        labels = workload.labels
        self._targets = torch.tensor([labels.index(str(pair.label)) for pair in pairs])

        build = self._bert if row.is_bert else self._word_model
        self._model, self._collate = build(config, workload, pairs)
        if compile_mode and not row.is_bert:
            self._model.embedding.sparse = False  # Inductor cannot compile a sparse gradient.
        self._update = Update(self._model.to(self.device).train(), config.optimizer, self.device)
        if row.kind == "run":
            words, sides = _word_ids(workload, pairs, str)
            self._parser = ParserEncoder(words, PARSER_TAGS, **PUBLISHED_PARSER).to(self.device)
            self._tagged = [[torch.stack([s, s % PARSER_TAGS], 1) for s in side] for side in sides]
        fixed_shape = row.kind == "run" and row.is_bert
        self._brief_warm_up = fixed_shape and settings.effort.quick and self.device == "cpu"
        if compile_mode:
            self._model.compile(mode=compile_mode, dynamic=not fixed_shape)
            if row.kind == "run":
                self._parser.compile_cell()

    def _word_model(
        self, config: ConfigDict, workload: Workload, pairs: Sequence[Pair]
    ) -> tuple[nn.Module, Collate]:
        words, sides = _word_ids(workload, pairs, str.lower)
        sizes = config.model.to_dict() | {"words": words, "vector_size": VECTOR_SIZE}
        return (
            WORD_MODELS[config.model.name](sizes, len(workload.labels), self.device),
            lambda batch: [Sentences.of([side[i] for i in batch], self.device) for side in sides],
        )

    def _bert(
        self, config: ConfigDict, workload: Workload, pairs: Sequence[Pair]
    ) -> tuple[nn.Module, Collate]:
        from benchmarks.peers import bert  # Transformers takes seconds to import.

        tokenizer = bert.PairTokenizer(workload.tokenizer_json, config.data.max_pieces)
        rows = tokenizer.encode([(pair.premise.text, pair.hypothesis.text) for pair in pairs])
        fused = self._fusion == "lf"
        syntax_size = 4 * PUBLISHED_PARSER["hidden_size"] if fused else 0
        return (
            bert.Bert(workload.encoder, len(workload.labels), syntax_size),
            lambda batch: tokenizer.collate([rows[i] for i in batch], self.device, to_limit=fused),
        )

    def _step(self, batch: list[int]) -> Tensor:
        syntax = None
        if self._fusion != "none":
            sides = ([side[index] for index in batch] for side in self._tagged)
            syntax = self._parser.syntax(self._fusion, *sides)
        targets = self._targets[batch].to(self.device, non_blocking=True)
        loss = self.backward(self._model, self._collate(batch), syntax, targets)
        self._update()
        return loss

    def _run(self, passes: int) -> None:
        for batch in self._batches * passes:
            loss = self._step(batch)
        self.wait_for(loss)

    def warm_up(self) -> None:
        whole = self._batches
        if self._brief_warm_up:  # A whole step would take a large share of a quick run's time.
            self._batches = [batch[:2] for batch in whole]
        super().warm_up()
        self._batches = whole


class Prediction(PeerTrial):
    def __init__(self, row: Row, settings: Settings, compile_mode: str | None):
        from benchmarks.peers import bert

        super().__init__(settings.device, "float32")
        workload, config = Workload.load(settings.workload).for_row(row), get_config(row.config)
        tokenizer = bert.PairTokenizer(workload.tokenizer_json, config.data.max_pieces)
        texts, labels = workload.dev[: settings.effort.predicted_pairs], workload.labels
        model, device = bert.Bert(workload.encoder, len(labels)).eval(), self.device
        if row.peer == ONNX:
            from benchmarks.peers.onnx_runtime import exported

            example = tokenizer.collate(tokenizer.encode(texts[:2]), "cpu", to_limit=True)
            model, device = exported(model, example, settings.scratch / "bert.onnx", device), "cpu"
        else:
            model.to(device)
        if compile_mode:
            model.compile(mode=compile_mode, dynamic=True)

        def predict() -> list[str]:
            best = bert.predict(model, tokenizer, texts, device).argmax(1)
            return [labels[number] for number in best.tolist()]

        self.tasks = {"predict": Task(lambda passes: [predict() for _ in range(passes)])}
