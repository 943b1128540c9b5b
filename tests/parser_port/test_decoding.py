import itertools

import numpy as np
import pytest

from parser_port.decoding import decode_heads, maximum_arborescence


def is_tree(heads):
    for start in range(1, len(heads) + 1):
        node = start
        for _ in heads:
            node = heads[node - 1] if node else 0
        if node:
            return False
    return True


def best_by_enumeration(weights):
    words = range(1, len(weights))
    trees = filter(is_tree, itertools.product(range(len(weights)), repeat=len(words)))
    return list(max(trees, key=lambda heads: weights[words, heads].sum()))


@pytest.mark.parametrize("words", range(1, 6))
def test_arborescence_equals_brute_force(words):
    random = np.random.default_rng(words)
    for _ in range(15):
        weights = random.normal(size=(words + 1, words + 1))
        assert maximum_arborescence(weights)[1:].tolist() == best_by_enumeration(weights)


def test_decoding_sums_probabilities_and_ignores_root_scores():
    random = np.random.default_rng(0)
    for _ in range(40):
        log_weights = random.normal(-2, 2, size=(5, 5))
        weights = np.exp(log_weights)
        weights[:, 0] = 0
        assert decode_heads(log_weights).tolist() == best_by_enumeration(weights)


@pytest.mark.parametrize("offset", [0, -2000])
def test_long_or_underflowing_sentences_get_a_tree_with_one_root(offset):
    heads = decode_heads(np.random.default_rng(0).normal(offset, 5, (301, 301))).tolist()
    assert is_tree(heads)
    assert heads.count(0) == 1
