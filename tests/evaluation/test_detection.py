"""AUC, balanced accuracy and F1 equal their definitions."""

import itertools

import numpy as np
import pytest

from nli_jax import InputError
from nli_jax.evaluation.detection import auc_difference_interval, detection_scores


@pytest.mark.parametrize("seed", range(3))
def test_the_measures_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    gold = random.random(60) < 0.6
    scores = np.round(0.7 * random.random(60) + 0.3 * gold, 1)  # Rounding makes ties.
    found = detection_scores(scores, gold, 0.5)
    pairs = itertools.product(scores[gold], scores[~gold])
    assert found["auc"] == pytest.approx(np.mean([(a > b) + (a == b) / 2 for a, b in pairs]))

    def balanced(threshold):
        return ((scores[gold] >= threshold).mean() + (scores[~gold] < threshold).mean()) / 2

    flagged = scores < 0.5
    precision, recall = (~gold)[flagged].mean(), flagged[~gold].mean()
    assert found["f1"] == pytest.approx(2 * precision * recall / (precision + recall))
    assert found["balanced_accuracy"] == pytest.approx(balanced(0.5))
    assert balanced(found["best_threshold"]) == pytest.approx(max(map(balanced, scores)))
    assert all(low < found[key] < high for key, (low, high) in found["intervals"].items())
    assert auc_difference_interval(scores, -scores, gold)[0] > 0


def test_one_class_alone_has_no_scores():
    with pytest.raises(InputError, match="both kinds"):
        detection_scores([0.1, 0.9], [True, True], 0.5)
