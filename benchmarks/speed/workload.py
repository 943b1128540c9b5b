"""All the input that the benchmark needs, in one file that can be taken to another machine."""

import dataclasses
import gzip
import json
import zlib
from pathlib import Path
from typing import Any, Self

from benchmarks.settings import DEBERTA_V3, Row
from nli_jax.data.pairs import Pair, Sentence, tokenized
from parser_port.errors import InputError
from parser_port.io.storage import atomic_file, check_version

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Workload:
    """`train` is tokenised and `dev` is raw text. `encoder` has BERT's sizes, but no weights."""

    train: list[Pair]
    dev: list[tuple[str, str]]
    tokenizer_json: str
    encoder: dict[str, Any]

    @property
    def labels(self) -> list[str]:
        return sorted({str(pair.label) for pair in self.train})

    @classmethod
    def from_scitail(cls, encoder: str) -> Self:
        # Imported here, so that a saved workload needs none of the readers' libraries.
        from nli_jax.convert.huggingface import Checkpoint
        from nli_jax.data.pairs import DEFAULT_MAX_TOKENS
        from nli_jax.data.sets.named import NAMED_SETS
        from nli_jax.data.splits import read_source

        scitail = NAMED_SETS["scitail"]
        if not (scitail.at_hand("train") and scitail.at_hand("dev")):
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
        return dataclasses.replace(self, encoder=self.encoder | DEBERTA_V3) if row.deberta else self

    def save(self, path: Path) -> None:
        train = [(*(s[:2] for s in pair.sentences), pair.label) for pair in self.train]
        content = {"format_version": FORMAT_VERSION, **vars(self), "train": train}
        with atomic_file(path) as partial:
            partial.write_bytes(gzip.compress(json.dumps(content).encode(), compresslevel=6))

    @classmethod
    def load(cls, path: Path) -> Self:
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
