"""Measures whether a +SA model's syntactic term saturates its attention, on SciTail dev."""

import argparse
import json

import numpy as np
from scipy.special import softmax

import nli_jax
from nli_jax.data.splits import read_source
from nli_jax.evaluation.explain.explanation import attention_scores
from nli_jax.runtime.process_settings import prepare_process


def sharpness(
    scores: np.ndarray, total: np.ndarray, premise_mask: np.ndarray, hypothesis_mask: np.ndarray
) -> dict[str, float]:
    """Describes the attention that `scores` alone would give the hypothesis's words.

    Scores are [pairs, premise, hypothesis]. The result has a word's largest attention weight, and
    whether that falls on the same premise word as under the `total` scores, each as a mean.
    """

    def weights(values: np.ndarray) -> np.ndarray:
        masked = np.where(premise_mask[..., None], values, -np.inf)
        return softmax(masked, axis=1).swapaxes(1, 2)[hypothesis_mask]

    alone, together = weights(scores), weights(total)
    return {
        "largest_weight": round(float(alone.max(axis=1).mean()), 3),
        "same_word": round(float(np.mean(alone.argmax(axis=1) == together.argmax(axis=1))), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality.attention", description=__doc__)
    parser.add_argument("--model", required=True)
    folder = parser.parse_args().model
    prepare_process()
    predictor = nli_jax.load(folder)
    if predictor.pipeline.spec.fusion.kind != "sa":
        parser.error(f"{folder} is not a +SA model.")
    pairs = list(read_source("scitail:dev"))[::4]
    batch = predictor.pipeline.prepare(pairs).batch(np.arange(len(pairs)))
    words, syntax, total = attention_scores(predictor.model, batch)
    masks = [np.asarray(sentence.mask) for sentence in batch.inputs]
    for name, scores in {"words": words, "syntax": syntax, "both": total}.items():
        print(json.dumps({"scores": name} | sharpness(scores, total, *masks)))


if __name__ == "__main__":
    main()
