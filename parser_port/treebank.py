"""Reads CoNLL-U treebanks, and computes tagging accuracy and attachment scores on them."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import conllu
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS

from parser_port.errors import InputError
from parser_port.io.text_files import read_lines
from parser_port.networks import TAG_COLUMNS
from parser_port.parser import Parser, check_parse_length

COLUMNS = len(DEFAULT_FIELDS)


@dataclasses.dataclass(frozen=True)
class Tree:
    """Holds a treebank sentence's gold annotation. `tags` has a list for each of `TAG_COLUMNS`."""

    tokens: list[str]
    tags: dict[str, list[str]]
    heads: list[int]
    labels: list[str]


def _problem_with(line: str) -> str | None:
    """Describes a fault in a line that the `conllu` library would silently misread, if any."""
    if line.startswith("#"):
        key, _, names = line[1:].partition("=")
        if key.strip() == "global.columns" and tuple(names.lower().split()) != DEFAULT_FIELDS:
            return f"only the {COLUMNS} standard columns are read, so convert the file to CoNLL-U"
        return None
    cells = line.split("\t")
    if len(cells) != COLUMNS:
        has_spaces = len(line.split()) >= COLUMNS > len(cells)
        hint = ". Put tabs between them, not spaces" if has_spaces else ""
        return f"CoNLL-U has {COLUMNS} tab-separated columns, and this line has {len(cells)}{hint}"
    if cells[0] == "_":
        return "the word has no id"
    if any("  " in cell for cell in cells[:-1]):
        return "a column has two spaces in a row, which would split it; leave one"
    return None


def read_conllu(
    lines: Iterable[str], path: Path
) -> Iterator[tuple[str, list[conllu.Token], list[str]]]:
    """Yields each CoNLL-U block's location (for error messages), its words and its lines."""
    for blank, group in itertools.groupby(enumerate(lines, 1), lambda item: not item[1].strip()):
        if blank:
            continue
        block = list(group)
        for number, line in block:
            if problem := _problem_with(line.strip()):
                raise InputError(f"{path}, line {number}: {problem}.")
        where = f"{path}, the sentence at line {block[0][0]}"
        try:
            (sentence,) = conllu.parse("".join(line for _, line in block))
        except ParseException as error:
            raise InputError(f"{where}: {error}") from None
        except ValueError:
            raise InputError(f"{where}: a number has too many digits.") from None
        # Multiword lines (1-2) and empty nodes (8.1) are not words.
        words = [token for token in sentence if isinstance(token["id"], int)]
        if [word["id"] for word in words] != list(range(1, len(words) + 1)):
            raise InputError(
                f"{where}: word ids must count up from 1, with a blank line between sentences."
            )
        check_parse_length([word["form"] for word in words], where)
        yield where, words, [line.strip() for _, line in block]


def read_treebank(path: Path, member: str | None = None, encoding: str = "") -> list[Tree]:
    """Reads a CoNLL-U file's trees. Raises InputError if there are none or a head is invalid."""
    trees = []
    for where, words, _ in read_conllu(read_lines(path, member, encoding), path):
        if not words:
            continue
        for word in words:
            if word["head"] not in range(len(words) + 1) or word["head"] == word["id"]:
                raise InputError(f"{where}: word {word['id']} has no valid head.")
        tokens, heads, labels = ([w[key] for w in words] for key in ("form", "head", "deprel"))
        tags = {column: [word[column] or "_" for word in words] for column in TAG_COLUMNS}
        trees.append(Tree(tokens, tags, heads, labels))
    if not trees:
        raise InputError(f"{path} holds no sentences.")
    return trees


def score(parser: Parser, trees: Sequence[Tree]) -> dict[str, float]:
    """Returns the tagging accuracies, UAS, LAS and word count of a parser on gold trees.

    Tokens are gold and tags are predicted. Punctuation counts, and LAS compares full labels.
    """
    sentences = [tree.tokens for tree in trees]
    tagged = parser.tagger.tag(sentences)
    parses = parser.parse(sentences, [tags[parser.spec.tag_column] for tags in tagged])
    correct = dict.fromkeys([*TAG_COLUMNS, "uas", "las"], 0)
    for tree, tags, parse in zip(trees, tagged, parses, strict=True):
        for i in range(len(tree.tokens)):
            for column in TAG_COLUMNS:
                correct[column] += tags[column][i] == tree.tags[column][i]
            attached = parse.heads[i] == tree.heads[i]
            correct["uas"] += attached
            correct["las"] += attached and parse.labels[i] == tree.labels[i]
    count = sum(map(len, sentences))
    return {**{name: total / count for name, total in correct.items()}, "count": count}
