import numpy as np

from benchmarks.quality.attention import sharpness


def test_sharpness_counts_only_real_words():
    # The last premise word and the last hypothesis word are padding.
    scores = np.log([[[3.0, 1.0, 1.0], [1.0, 9.0, 1.0], [1e6, 1e6, 1.0]]])
    total = np.array([[[1.0, 1.0, 1.0], [0.0, 0.0, 0.0], [9.0, 9.0, 0.0]]])
    mask = np.array([[True, True, False]])
    found = sharpness(scores, total, mask, mask)
    assert found == {"largest_weight": (0.75 + 0.9) / 2, "same_word": 0.5}
