"""The ways of reading RTE-5 that are compared."""

from benchmarks.quality.rte5 import readings
from nli_jax.data.pairs import Sentence


def test_the_authors_lose_unknown_words_and_those_that_touch_punctuation_before_they_cut():
    tokens = ("Ada", "ran", "a", "5", "-", "mile", "race", ".")
    sentence = Sentence("Ada ran a 5-mile race. " * 20, tokens * 20)
    read = {name: way(sentence) for name, way in readings({"ran", "a", "mile", "race"}).items()}
    assert read["ours, cut"] == read["ours"][:50] == (tokens * 7)[:50]
    assert read["alphabetic, cut"] == ["Ada", "ran", "a", "mile", "race"] * 10
    assert read["theirs"] == ["ran", "a", "mile"] * 20
    assert read["theirs, cut"] == read["theirs"][:50]
