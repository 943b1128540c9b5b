"""How a SciTail model scores on RTE-5 dev when the text is read as DEISTE's authors read it."""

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

_LENGTH = 50


def readings(known: Collection[str]) -> dict[str, Callable[[Sentence], Sequence[str]]]:
    """Ways from a tokenised sentence to the words that the model gets."""

    def ours(sentence: Sentence) -> Sequence[str]:
        return sentence.tokens or ()

    def theirs(sentence: Sentence) -> Sequence[str]:
        return [word for word in sentence.text.replace("-", " ").lower().split() if word in known]

    return {
        "ours": ours,
        "ours, cut": lambda own: ours(own)[:_LENGTH],
        "alphabetic, cut": lambda own: list(filter(str.isalpha, ours(own)))[:_LENGTH],
        "theirs": theirs,
        "theirs, cut": lambda own: theirs(own)[:_LENGTH],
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
    words = {word for pair in scitail for own in pair.sentences for word in own.tokens or ()}
    entailed = np.array([pair.label == ENTAILMENT for pair in dev])
    for name, read in readings(set(filter(str.isalpha, words))).items():
        sides = ([Sentence(own.text, tuple(read(own))) for own in pair.sentences] for pair in dev)
        pairs = [Pair(premise, hypothesis) for premise, hypothesis in sides]
        chances = np.array([said.probabilities[ENTAILMENT] for _, said in model.stream(pairs)])
        ranked_right = mannwhitneyu(chances[entailed], chances[~entailed]).statistic
        scores = {
            "accuracy": np.mean((chances > 0.5) == entailed),
            "entailment": np.mean(chances > 0.5),
            "auc": ranked_right / entailed.sum() / (~entailed).sum(),
        }
        print(json.dumps({"reading": name} | {k: round(float(v), 4) for k, v in scores.items()}))


if __name__ == "__main__":
    main()
