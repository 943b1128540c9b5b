"""The PyTorch trials. A `compile_mode` is a mode of `torch.compile`, or None to run eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.accelerator.plan import Plan
from benchmarks.harness.configs import Config, read_config
from benchmarks.harness.model_sizes import PARSER_TAGS, PUBLISHED_PARSER, VECTOR_SIZE
from benchmarks.harness.timing import Timer, Trial
from benchmarks.peers.parser import ParserEncoder
from benchmarks.peers.updates import Update
from benchmarks.peers.word_models import WORD_MODELS, Sentences
from benchmarks.speed.workload import ONNX, Row, Settings, Workload
from nli_jax.data.pairs import Pair
from nli_jax.training.optimizers import OptimizerSettings
from parser_port.errors import InputError


class _TorchTrial(Trial):
    """A trial that sets up PyTorch to compute with the same precision as nli-jax."""

    def __init__(self, device: str, dtype: str):
        super().__init__()
        self.device, self._autocast = device, dtype == "bfloat16"
        torch.manual_seed(0)
        torch.set_flush_denormal(True)  # As XLA does. Denormals would slow a CPU many times over.
        if device == "cuda":
            if not torch.cuda.is_available():
                raise InputError("JAX has a GPU and PyTorch has none. Install its CUDA build.")
            # nli-jax's float32 never means TF32.
            torch.backends.cuda.matmul.allow_tf32 = self._autocast
            torch.backends.cudnn.allow_tf32 = self._autocast

    def device_bytes(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else None

    def _to_device(self, tensor: Tensor | None) -> Any:
        return None if tensor is None else tensor.to(self.device, non_blocking=True)


class _Training(_TorchTrial):
    """A PyTorch training loop. Subclasses define `_load`, which turns a batch into tensors."""

    _load: Callable[[Any], tuple[Any, Tensor | None, Tensor]]  # Inputs, syntax and targets.

    def _build(self, config: Config, sizes: Any, classes: int, compile_mode: str | None) -> None:
        """Builds a config's model and optimiser on the trial's device."""
        name, fusion = config["model"]["name"], config["syntax"]["fusion"]
        if name == "bert":
            from benchmarks.peers import bert  # Transformers takes seconds to import.

            if fusion == "sa":
                self._model: nn.Module = bert.BiasedBert(sizes["encoder"], classes)
            else:
                syntax_size = 4 * PUBLISHED_PARSER["hidden_size"] if fusion == "lf" else 0
                self._model = bert.Bert(sizes["encoder"], classes, syntax_size)
        else:
            self._model = WORD_MODELS[name](sizes, classes, self.device)
            if compile_mode:
                self._model.embedding.sparse = False  # Inductor cannot compile a sparse gradient.
        optimizer = OptimizerSettings(**config["optimizer"])
        self._update = Update(self._model.to(self.device).train(), optimizer, self.device)

    def _train(self, batches: list[Any], passes: int) -> None:
        for batch in batches * passes:
            inputs, syntax, targets = self._load(batch)
            with torch.autocast(self.device, torch.bfloat16, enabled=self._autocast):
                loss = nn.functional.cross_entropy(self._model(inputs, syntax), targets)
            loss.backward()
            loss = loss.detach()
            self._update()
        if not loss.isfinite():  # Reading the loss also waits for all queued work.
            raise FloatingPointError(f"The loss is {loss}.")


def _word_ids(pairs: Sequence[Pair], spelling: Callable[[str], str]) -> tuple[int, Callable]:
    """Returns the size of the pairs' vocabulary, and a function from a sentence to its word ids."""
    words = {spelling(t) for pair in pairs for s in pair.sentences for t in s.tokens or ()}
    ids = {word: number for number, word in enumerate(sorted(words), 2)}
    return len(ids) + 2, lambda sentence: torch.tensor([ids[spelling(t)] for t in sentence.tokens])


class SampledTraining(_Training):
    """Times PyTorch on the batches that `benchmarks.run` sampled, each padded to its longest row.

    A `run` row works as the original code does: the parser runs in every step, and BERT's pairs are
    padded to the length limit. Unlike nli-jax, the peer does not pay for a tagger.
    """

    def __init__(self, row: Row, settings: Settings, compile_mode: str | None, sample: Any):
        super().__init__(settings.device, settings.dtype)
        workload, config = Workload.load(settings.workload).for_row(row), read_config(row.config)
        self._fusion, self._is_bert = config["syntax"]["fusion"], "encoder" in config
        pairs = [workload.train[index] for batch in sample["batches"] for index in batch]
        sides = list(zip(*(pair.sentences for pair in pairs), strict=True))
        positions = iter(range(len(pairs)))
        self._batches = [[next(positions) for _ in batch] for batch in sample["batches"]]
        self.timers["step"] = Timer(lambda n: self._train(self._batches, n), len(self._batches))
        labels = sorted({str(pair.label) for pair in workload.train})
        self._targets = torch.tensor([labels.index(str(pair.label)) for pair in pairs])

        if self._is_bert:
            from benchmarks.peers.bert import PairTokenizer

            self._tokenizer = PairTokenizer(workload.tokenizer_json, config["data"]["max_pieces"])
            self._ids = self._tokenizer.encode([(p.premise.text, p.hypothesis.text) for p in pairs])
            sizes = {"encoder": workload.encoder}
        else:
            words, encode = _word_ids(workload.train, str.lower)
            self._sides = [list(map(encode, side)) for side in sides]
            sizes = config["model"] | {"words": words, "vector_size": VECTOR_SIZE}
        self._build(config, sizes, len(labels), compile_mode)
        if row.work == "run":
            words, encode = _word_ids(workload.train, str)
            self._parser = ParserEncoder(words, PARSER_TAGS, **PUBLISHED_PARSER).to(self.device)
            self._tagged = [
                [torch.stack([ids, ids % PARSER_TAGS], 1) for ids in map(encode, side)]
                for side in sides
            ]
        self._fixed_shape = row.work == "run" and self._is_bert
        self._brief_warm_up = self._fixed_shape and settings.effort.quick and self.device == "cpu"
        if compile_mode:
            self._model.compile(mode=compile_mode, dynamic=not self._fixed_shape)
            if row.work == "run":
                self._parser.compile_cell()

    def _load(self, batch: list[int]) -> tuple[Any, Tensor | None, Tensor]:
        syntax = None
        if self._fusion != "none":
            tagged = ([side[index] for index in batch] for side in self._tagged)
            syntax = self._parser.syntax(self._fusion, *tagged)
        targets = self._to_device(self._targets[batch])
        if self._is_bert:
            rows = [self._ids[index] for index in batch]
            return self._tokenizer.collate(rows, self.device, self._fixed_shape), syntax, targets
        inputs = [Sentences.of([side[i] for i in batch], self.device) for side in self._sides]
        return inputs, syntax, targets

    def warm_up(self) -> None:
        full_batches = self._batches
        if self._brief_warm_up:  # A full step would take a large share of --quick's time.
            self._batches = [batch[:2] for batch in full_batches]
        super().warm_up()
        self._batches = full_batches


class PreparedTraining(_Training):
    """Times PyTorch on the batches of `benchmarks.accelerator`, whose syntax is precomputed.

    Each batch is trimmed to its longest row and pinned beforehand, so loading is only a transfer.
    """

    def __init__(self, name: str, plan: Plan, compile_mode: str | None, description: Any):
        super().__init__("cuda" if plan.platform == "gpu" else "cpu", plan.dtype)
        self._config = read_config(name)
        self._fusion, self._is_bert = self._config["syntax"]["fusion"], "encoder" in self._config
        for lengths, arrays in description["batches"].items():
            batches = list(map(self._prepare, arrays))
            self.timers[lengths] = Timer(functools.partial(self._train, batches), len(batches))
        self._build(self._config, description["sizes"], 2, compile_mode)
        if compile_mode:
            self._model.compile(mode=compile_mode, dynamic=True)

    def _pinned(self, array: np.ndarray) -> Tensor:
        tensor = torch.tensor(array, dtype=torch.long if array.dtype == np.int32 else None)
        return tensor.contiguous().pin_memory() if self.device == "cuda" else tensor

    def _prepare(self, batch: dict[str, Any]) -> tuple[list[Sentences], Tensor | None, Tensor]:
        arrays, syntax = batch["ids"], batch["syntax"]
        masks = [arrays[2]] * 3 if self._is_bert else [ids != 0 for ids in arrays]
        lengths = [mask.sum(axis=1) for mask in masks]
        inputs = [
            Sentences(self._pinned(ids[:, : length.max()].astype(np.int32)), torch.tensor(length))
            for ids, length in zip(arrays, lengths, strict=True)
        ]
        if self._fusion == "sa":
            syntax = self._pinned(syntax[:, : lengths[0].max(), : lengths[1].max()])
        elif self._fusion == "lf":
            syntax = self._pinned(syntax.reshape(len(syntax), -1))
        return inputs, syntax, self._pinned(batch["gold"])

    def _load(self, batch: Any) -> tuple[Any, Tensor | None, Tensor]:
        sides, syntax, targets = batch
        inputs: Any = [side._replace(ids=self._to_device(side.ids)) for side in sides]
        if self._is_bert:
            names = ("input_ids", "token_type_ids", "attention_mask")
            inputs = {name: side.ids for name, side in zip(names, inputs, strict=True)}
        return inputs, self._to_device(syntax), self._to_device(targets)

    def measure(self) -> dict[str, Any]:
        batch_size = self._config["train"]["batch_size"]
        return self.memory() | {
            name: timer.summary() | {"pairs_per_second": batch_size / timer.seconds}
            for name, timer in self.timers.items()
        }


class Prediction(_TorchTrial):
    """Times Transformers or ONNX Runtime on SciTail's dev pairs, from raw text to labels."""

    def __init__(self, row: Row, settings: Settings, compile_mode: str | None, _: object):
        from benchmarks.peers import bert

        super().__init__(settings.device, "float32")
        workload, config = Workload.load(settings.workload).for_row(row), read_config(row.config)
        tokenizer = bert.PairTokenizer(workload.tokenizer_json, config["data"]["max_pieces"])
        texts = workload.dev[: settings.effort.predicted_pairs]
        labels = sorted({str(pair.label) for pair in workload.train})
        model, device = bert.Bert(workload.encoder, len(labels)).eval(), self.device
        if row.peer == ONNX:
            example = tokenizer.collate(tokenizer.encode(texts[:2]), "cpu", to_limit=True)
            model = bert.to_onnx_runtime(model, example, settings.scratch / "bert.onnx", device)
            device = "cpu"  # ONNX Runtime takes its inputs from the host.
        else:
            model.to(device)
        if compile_mode:
            model.compile(mode=compile_mode, dynamic=True)

        def predict() -> list[str]:
            best = bert.predict(model, tokenizer, texts, device).argmax(1)
            return [labels[number] for number in best.tolist()]

        self.timers["predict"] = Timer.repeating(predict)
