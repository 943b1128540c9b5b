"""Evaluates a SciTail model on RTE-5 dev with our preprocessing and with the DEISTE authors'."""

import argparse
import json
from collections.abc import Callable, Collection, Sequence

import numpy as np
from scipy.stats import mannwhitneyu

import nli_jax
from nli_jax.data.labels import ENTAILMENT
from nli_jax.data.pairs import DEFAULT_MAX_TOKENS, Pair, Sentence, tokenized
from nli_jax.data.splits import read_source
from nli_jax.runtime.process_settings import prepare_process

_MAX_WORDS = 50


def preprocessors(known: Collection[str]) -> dict[str, Callable[[Sentence], Sequence[str]]]:
    """Returns each way to turn a sentence into the model's input. `known` has SciTail's words."""

    def tokens(sentence: Sentence) -> Sequence[str]:
        return sentence.tokens or ()

    def known_words(sentence: Sentence) -> Sequence[str]:
        return [word for word in sentence.text.replace("-", " ").lower().split() if word in known]

    return {
        "default": tokens,
        "first 50": lambda sentence: tokens(sentence)[:_MAX_WORDS],
        "alphabetic, first 50": lambda sentence: list(filter(str.isalpha, tokens(sentence)))[
            :_MAX_WORDS
        ],
        "only SciTail's words": known_words,
        "only SciTail's words, first 50": lambda sentence: known_words(sentence)[:_MAX_WORDS],
    }


def _pairs(source: str) -> list[Pair]:
    return tokenized(list(read_source(source)), DEFAULT_MAX_TOKENS)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality.rte5", description=__doc__)
    parser.add_argument("--model", required=True)
    folder = parser.parse_args().model
    prepare_process()
    model, dev = nli_jax.load(folder), _pairs("rte5:dev")
    scitail = [pair for split in ("train", "dev", "test") for pair in _pairs(f"scitail:{split}")]
    words = {word for pair in scitail for s in pair.sentences for word in s.tokens or ()}
    entailed = np.array([pair.label == ENTAILMENT for pair in dev])
    for name, read in preprocessors(set(filter(str.isalpha, words))).items():
        sides = ([Sentence(s.text, tuple(read(s))) for s in pair.sentences] for pair in dev)
        pairs = [Pair(premise, hypothesis) for premise, hypothesis in sides]
        entailment = np.array([p.probabilities[ENTAILMENT] for _, p in model.stream(pairs)])
        ordered_pairs = mannwhitneyu(entailment[entailed], entailment[~entailed]).statistic
        scores = {
            "accuracy": np.mean((entailment > 0.5) == entailed),
            "entailment": np.mean(entailment > 0.5),
            "auc": ordered_pairs / entailed.sum() / (~entailed).sum(),
        }
        print(json.dumps({"reading": name} | {k: round(float(v), 4) for k, v in scores.items()}))


if __name__ == "__main__":
    main()
