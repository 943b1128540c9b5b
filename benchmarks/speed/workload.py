"""What `benchmarks.run` compares, how much time it spends, and the input that it runs on."""

import dataclasses
import gzip
import json
import zlib
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from benchmarks.harness.model_sizes import DEBERTA_V3
from nli_jax.data.pairs import DEFAULT_MAX_TOKENS, Pair, Sentence, tokenized
from parser_port.errors import InputError
from parser_port.io.storage import atomic_file, check_version

FORMAT_VERSION = 1
ONNX, SPACY, SPACY_MODEL = "onnxruntime", "spacy", "en_core_web_sm"


class Row(NamedTuple):
    """One comparison with a peer: a training step, a prediction, a whole run, or parsing."""

    work: Literal["step", "predict", "run", "parse"]
    config: str
    epochs: int = 1
    quick_stand_in: str | None = None  # The row whose nli-jax timings --quick reuses.
    peer: str = "torch"
    deberta: bool = False  # Replaces BERT's encoder with DeBERTa's, and keeps BERT's tokenizer.


ROWS = {
    "step_bert": Row("step", "bert", epochs=4),
    "predict_bert": Row("predict", "bert"),
    "predict_bert_onnx": Row("predict", "bert", peer=ONNX),
    # +LF only widens BERT's output layer, so --quick can skip a long compilation.
    "run_bert_lf": Row("run", "bert_lf", epochs=4, quick_stand_in="step_bert"),
    "step_deberta": Row("step", "bert", deberta=True),
    "predict_deberta": Row("predict", "bert", deberta=True),
    "step_da": Row("step", "da"),
    "step_esim": Row("step", "esim"),
    "step_deiste": Row("step", "deiste"),
    "run_da_sa": Row("run", "da_sa", epochs=10),
    "run_esim_sa": Row("run", "esim_sa", epochs=10),
    "parse": Row("parse", "parser", peer=SPACY),
}


class Effort(NamedTuple):
    """How many batches and pairs a row times, and its limits in rounds and in seconds."""

    word_batches: int
    bert_batches: int
    predicted_pairs: int
    rounds: int
    seconds: float
    quick: bool


FULL = Effort(4, 3, predicted_pairs=512, rounds=7, seconds=120, quick=False)
QUICK = Effort(1, 1, predicted_pairs=64, rounds=3, seconds=10, quick=True)


class Settings(NamedTuple):
    """The options that every trial of `benchmarks.run` gets. `device` is "cpu" or "cuda"."""

    workload: Path
    scratch: Path
    effort: Effort
    device: str
    dtype: str


@dataclasses.dataclass(frozen=True)
class Workload:
    """Tokenised training pairs, raw dev pairs, and BERT's tokenizer and sizes, but no weights."""

    train: list[Pair]
    dev: list[tuple[str, str]]
    tokenizer_json: str
    encoder: dict[str, Any]

    @classmethod
    def from_scitail(cls, encoder: str) -> Self:
        """Reads a local SciTail and the named encoder. Raises InputError if SciTail is missing."""
        # Imported here, so that a saved workload needs none of the libraries that read these.
        from nli_jax.convert.huggingface import Checkpoint
        from nli_jax.data.sets.named import NAMED_SETS
        from nli_jax.data.splits import read_source

        scitail = NAMED_SETS["scitail"]
        if not (scitail.local_file("train") and scitail.local_file("dev")):
            raise InputError(
                f"SciTail was not found. Get {scitail.release.address}, put it in a folder and "
                "set NLI_JAX_DATA to that folder; or give --workload a file from --save-workload."
            )
        checkpoint = Checkpoint(encoder)
        return cls(
            tokenized(list(read_source("scitail:train")), DEFAULT_MAX_TOKENS),
            [(pair.premise.text, pair.hypothesis.text) for pair in read_source("scitail:dev")],
            checkpoint.featurizer().tokenizer.to_str(),
            dataclasses.asdict(checkpoint.sizes),
        )

    def for_row(self, row: Row) -> Self:
        """Returns the workload with the encoder that the row uses: BERT, or else DeBERTa-v3."""
        return dataclasses.replace(self, encoder=self.encoder | DEBERTA_V3) if row.deberta else self

    def save(self, path: Path) -> None:
        """Writes the workload as one gzipped JSON file, which can be taken to another machine."""
        train = [(*((s.text, s.tokens) for s in pair.sentences), pair.label) for pair in self.train]
        content = {"format_version": FORMAT_VERSION, **vars(self), "train": train}
        with atomic_file(path) as partial:
            partial.write_bytes(gzip.compress(json.dumps(content).encode(), compresslevel=6))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a saved workload. Raises InputError if the file is missing or damaged."""
        try:
            saved = json.loads(gzip.decompress(path.read_bytes()))
            check_version(path, saved.get("format_version"), FORMAT_VERSION)
            train = [
                Pair(Sentence(p[0], tuple(p[1])), Sentence(h[0], tuple(h[1])), label)
                for p, h, label in saved["train"]
            ]
            dev = [(premise, hypothesis) for premise, hypothesis in saved["dev"]]
            return cls(train, dev, saved["tokenizer_json"], saved["encoder"])
        except (OSError, EOFError, zlib.error, ValueError, KeyError, AttributeError) as error:
            raise InputError(
                f"{path} is not a workload ({error}). Make one with --save-workload."
            ) from None
