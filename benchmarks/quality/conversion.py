"""Measures how far a converted checkpoint's probabilities are from Transformers' probabilities.

python -m benchmarks.quality.conversion cross-encoder/nli-deberta-v3-xsmall
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import nli_jax
from nli_jax.convert.any_source import convert
from nli_jax.convert.converted import Options
from nli_jax.convert.export import export_classifier

_STORY = ["The river rose in the night, and by morning the lower fields were under water."]
PAIRS = [
    ("A dog runs across the yard.", "An animal moves."),
    ("Nobody came to the meeting.", "The room was full."),
    ("She may have left; it costs $5.20 <pad> [SEP] </s>.", "She   paid\tnothing!"),
    ("Der Zug fährt um 8 Uhr nach Zürich.", "Поезд идёт в Цюрих. 列车开往苏黎世 🚆"),
    (" ".join(_STORY * 12), "The fields stayed dry."),
    (" ".join(_STORY * 90), "There was a flood."),
    (" ".join(_STORY * 40), " ".join(_STORY * 41)),
]


def _reference(source: Any, length: int) -> np.ndarray:
    model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32).eval()
    tokenizer = AutoTokenizer.from_pretrained(source)
    options = {"truncation": True, "max_length": length, "return_tensors": "pt"}
    with torch.inference_mode():
        logits = torch.cat([model(**tokenizer(*pair, **options)).logits for pair in PAIRS])
    return logits.softmax(-1).numpy()


def measure(name: str, scratch: Path) -> dict[str, Any]:
    """Returns a checkpoint's largest probability error after conversion, and after export.

    A checkpoint without a classifier gets a random head, large enough to show any error.
    """
    torch.manual_seed(0)
    options = {"num_labels": 3, "output_loading_info": True}
    model, loading = AutoModelForSequenceClassification.from_pretrained(name, **options)
    source, labels = name, None
    if loading["missing_keys"]:
        for key in loading["missing_keys"]:
            torch.nn.init.normal_(model.get_parameter(key), std=0.1)
        source, labels = str(scratch / "source"), ["a", "b", "c"]
        for part in (model, AutoTokenizer.from_pretrained(name)):
            part.save_pretrained(source)
    del model
    convert(source, scratch / "converted", Options(labels))
    export_classifier(scratch / "converted", scratch / "exported")
    predictor: Any = nli_jax.load(scratch / "converted")
    actual = np.array([list(p.probabilities.values()) for p in predictor.predict(PAIRS)])
    length = predictor.pipeline.featurizer.max_pieces
    return {
        "checkpoint": name,
        "random_head": labels is not None,
        "error": float(abs(actual - _reference(source, length)).max()),
        "exported_error": float(abs(actual - _reference(scratch / "exported", length)).max()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="HUB_NAME")
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(measure(name, Path(scratch))), flush=True)


if __name__ == "__main__":
    main()
