"""Finds the content words of a text, by which passages are matched to claims."""

import itertools
import re
import unicodedata

from nli_jax.data.pairs import words_of

# A sentence or a heading does not end with one of these words.
OPEN_ENDED = frozenset(
    """a an the and or but nor not no never neither that which who whom whose if unless because
    although while whether than as of in on at to for from by with without into onto about between
    against under over per is are was were be been being has have had does do did will would can
    cannot could shall should must might its their his our your include includes including except
    """.split()  # noqa: SIM905
)
FUNCTION_WORDS = OPEN_ENDED | frozenset(
    """i you he she it we they me him her us them my this these those there here then so also may
    when where what how why such some any each very just up out off s t""".split()  # noqa: SIM905
)
_STEM_LETTERS = 5
_ENDING = re.compile(r"(?<=\w{3})(ies|ied|ing|ed|es|s|e|y)$")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u9fff]")  # Thai, Japanese and Chinese.
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}


def stem(word: str) -> str:
    """Returns the first letters of a lower-case word, without an English ending."""
    return _ENDING.sub("", word)[:_STEM_LETTERS]


def stems(text: str) -> list[str]:
    """Returns the stems of a text's content words, in order.

    A stem is the first letters of a word, without accents or an English ending. A number stays
    whole, and text without spaces gives its pairs of characters.
    """
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    found: list[str] = []
    for word in words_of(re.sub(r"(?<=\d),(?=\d{3})", "", text)):
        if _UNSPACED_SCRIPT.search(word):
            found += map("".join, itertools.pairwise(word))
        elif re.search(r"\d", word):
            found.append(word)
        elif word not in FUNCTION_WORDS:
            found.append(_DIGITS.get(word) or stem(word))
    return found
