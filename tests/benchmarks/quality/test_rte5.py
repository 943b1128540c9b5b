"""The ways of preprocessing RTE-5 that are compared."""

from benchmarks.quality.rte5 import preprocessors
from nli_jax.data.pairs import Sentence


def test_the_authors_drop_unknown_words_and_words_beside_punctuation_before_truncating():
    tokens = ("Ada", "ran", "a", "5", "-", "mile", "race", ".")
    sentence = Sentence("Ada ran a 5-mile race. " * 20, tokens * 20)
    ways = preprocessors({"ran", "a", "mile", "race"})
    read = {name: preprocess(sentence) for name, preprocess in ways.items()}
    assert read["ours, cut"] == read["ours"][:50] == (tokens * 7)[:50]
    assert read["alphabetic, cut"] == ["Ada", "ran", "a", "mile", "race"] * 10
    assert read["theirs"] == ["ran", "a", "mile"] * 20
    assert read["theirs, cut"] == read["theirs"][:50]
