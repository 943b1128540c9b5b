"""Scores logistic regression on sentence vectors, the usual baseline for a few labelled texts."""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def vectors_and_labels(path: Path) -> tuple[np.ndarray, list[str]]:
    """Returns the mean-pooled, normalised vector and the label of each row of a CSV file."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    texts = [row["text"] for row in rows]
    inputs = AutoTokenizer.from_pretrained(ENCODER)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(ENCODER)(**inputs).last_hidden_state
    sums = (states * inputs["attention_mask"][..., None]).sum(dim=1)
    return torch.nn.functional.normalize(sums).numpy(), [row["label"] for row in rows]


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a CSV file with the columns text and label")
    parser.add_argument("test", type=Path)
    arguments = parser.parse_args(words)
    classifier = LogisticRegression().fit(*vectors_and_labels(arguments.train))
    print(f"accuracy {classifier.score(*vectors_and_labels(arguments.test)):.4f}")


if __name__ == "__main__":
    main()
