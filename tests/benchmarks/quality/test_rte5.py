"""The ways of preprocessing RTE-5 that are compared."""

from benchmarks.quality.rte5 import preprocessors
from nli_jax.data.pairs import Sentence


def test_words_are_filtered_before_they_are_truncated():
    tokens = ("Ada", "ran", "a", "5", "-", "mile", "race", ".")
    sentence = Sentence("Ada ran a 5-mile race. " * 20, tokens * 20)
    ways = preprocessors({"ran", "a", "mile", "race"})
    read = {name: preprocess(sentence) for name, preprocess in ways.items()}
    assert read["first 50"] == read["default"][:50] == (tokens * 7)[:50]
    assert read["alphabetic, first 50"] == ["Ada", "ran", "a", "mile", "race"] * 10
    assert read["only SciTail's words"] == ["ran", "a", "mile"] * 20
    assert read["only SciTail's words, first 50"] == read["only SciTail's words"][:50]
