"""What is compared, and how much time is spent on it."""

import dataclasses
from pathlib import Path
from typing import Any, Literal, NamedTuple

# The encoder of AllenNLP's Penn Treebank parser, which Pang et al. (2019) use.
PUBLISHED_PARSER = {"word_size": 100, "tag_size": 100, "hidden_size": 400, "layers": 3}
# What makes BERT-base's sizes those of DeBERTa-v3-base.
DEBERTA_V3 = {
    "model_type": "deberta-v2",
    "vocab_size": 128_100,
    "type_vocab_size": 0,
    "position_biased_input": False,
    "relative_attention": True,
    "pos_att_type": "c2p|p2c",
    "position_buckets": 256,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "pooler_hidden_act": "gelu",
}
MODERNBERT_BASE = {
    "model_type": "modernbert",
    "vocab_size": 50_368,
    "num_hidden_layers": 22,
    "intermediate_size": 1152,
    "max_position_embeddings": 8192,
    "local_layers": "011" * 7 + "0",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "norm_bias": False,
}
PARSER_TAGS = 47
VECTOR_SIZE = 300
VECTOR_DEVIATION = 0.4  # About GloVe's.
OURS, CHECK = "ours", "check"  # Sides of a row. Any other is a peer.
ONNX, SPACY, SPACY_MODEL = "onnxruntime", "spacy", "en_core_web_sm"


class Row(NamedTuple):
    """A `run` lasts `epochs`. Its peer runs the parser in every step, as the original does.

    A quick run spares one long compilation by taking our times from `quick_stand_in`: +LF only
    widens BERT's output layer.
    """

    kind: Literal["step", "predict", "run", "parse"]
    config: str
    epochs: int = 1
    quick_stand_in: str | None = None
    peer: str = "torch"
    deberta: bool = False  # In BERT's place, at its sizes and on its pieces.

    @property
    def is_bert(self) -> bool:
        return self.config.startswith("bert")


ROWS = {
    "step_bert": Row("step", "bert", epochs=4),
    "predict_bert": Row("predict", "bert"),
    "predict_bert_onnx": Row("predict", "bert", peer=ONNX),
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


@dataclasses.dataclass(frozen=True)
class CompiledRow:
    """A config whose training step, or whose predictor, is compiled for a card.

    `encoder` has the sizes that differ from BERT-base's, and `changes` the config's. The pairs have
    SciTail's lengths, or else all have `length`.
    """

    config: str
    predicts: bool = False
    encoder: dict[str, Any] = dataclasses.field(default_factory=dict)
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)
    seeds: int = 1
    length: int = 0


_STEPS = {name: CompiledRow(name) for name in ("da_sa", "esim_sa", "deiste", "bert_lf", "bert_sa")}
_STEPS["deberta"] = CompiledRow("deberta", encoder=DEBERTA_V3)
COMPILED_ROWS = {
    **_STEPS,
    "da_sa_together": CompiledRow("da_sa", seeds=8),
    "modernbert_8192": CompiledRow(
        "bert", encoder=MODERNBERT_BASE, changes={"train.batch_size": 1}, length=8192
    ),
    **{f"predict_{name}": dataclasses.replace(row, predicts=True) for name, row in _STEPS.items()},
}


class Effort(NamedTuple):
    """Timing ends after `rounds`, or with the round in which a row passes `seconds`."""

    word_batches: int
    bert_batches: int
    predicted_pairs: int
    rounds: int
    seconds: float
    quick: bool


FULL = Effort(4, 3, predicted_pairs=512, rounds=7, seconds=120, quick=False)
QUICK = Effort(1, 1, predicted_pairs=64, rounds=3, seconds=10, quick=True)


@dataclasses.dataclass(frozen=True)
class Settings:
    """`device` is PyTorch's name for the one that JAX chose."""

    workload: Path
    scratch: Path
    effort: Effort
    device: str = "cpu"
    dtype: str = "float32"


class Plan(NamedTuple):
    """What `benchmarks.accelerator` runs. An epoch of each of its sets has `steps` batches."""

    platform: str
    dtype: str
    quick: bool = False
    lengths: tuple[str, ...] = ("scitail", "mnli")
    steps: int = 64
    seeds: int = 8
    pallas: bool = False
    steps_per_call: int = 0
