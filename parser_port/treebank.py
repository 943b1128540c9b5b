"""CoNLL-U in, and attachment scores."""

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
    """A treebank sentence. `tags` has a list for each of `TAG_COLUMNS`."""

    tokens: list[str]
    tags: dict[str, list[str]]
    heads: list[int]
    labels: list[str]


def _problem_with(line: str) -> str | None:
    """What the `conllu` library would let through, and then misread."""
    if line.startswith("#"):
        key, _, names = line[1:].partition("=")
        if key.strip() == "global.columns" and tuple(names.lower().split()) != DEFAULT_FIELDS:
            return f"only the {COLUMNS} standard columns are read, so convert the file to CoNLL-U"
        return None
    cells = line.split("\t")
    if len(cells) != COLUMNS:
        cure = ". Put tabs between them, not spaces" * (len(line.split()) >= COLUMNS > len(cells))
        return f"CoNLL-U has {COLUMNS} tab-separated columns, and this line has {len(cells)}{cure}"
    if cells[0] == "_":
        return "the word has no id"
    if any("  " in cell for cell in cells[:-1]):
        return "a column has two spaces in a row, which would split it; leave one"
    return None


def read_conllu(
    lines: Iterable[str], path: Path
) -> Iterator[tuple[str, list[conllu.Token], list[str]]]:
    """Yields each block's place in the file, for messages, its words, and its lines."""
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
        # Multiword lines (1-2) and empty nodes (8.1) are no words.
        words = [token for token in sentence if isinstance(token["id"], int)]
        if [word["id"] for word in words] != list(range(1, len(words) + 1)):
            raise InputError(
                f"{where}: word ids must count up from 1, with a blank line between sentences."
            )
        check_parse_length([word["form"] for word in words], where)
        yield where, words, [line.strip() for _, line in block]


def read_treebank(path: Path, member: str | None = None, encoding: str = "") -> list[Tree]:
    trees = []
    for where, words, _ in read_conllu(read_lines(path, member, encoding), path):
        if not words:
            continue
        for word in words:
            if word["head"] not in range(len(words) + 1) or word["head"] == word["id"]:
                raise InputError(f"{where}: word {word['id']} has no valid head.")
        trees.append(
            Tree(
                [word["form"] for word in words],
                {column: [word[column] or "_" for word in words] for column in TAG_COLUMNS},
                [word["head"] for word in words],
                [word["deprel"] for word in words],
            )
        )
    if not trees:
        raise InputError(f"{path} holds no sentences.")
    return trees


def score(parser: Parser, trees: Sequence[Tree]) -> dict[str, float]:
    """Tag accuracies, UAS and LAS: gold tokens, predicted tags, all words, full labels."""
    sentences = [tree.tokens for tree in trees]
    tagged = parser.tagger.tag(sentences)
    parses = parser.parse(sentences, [tags[parser.spec.tag_column] for tags in tagged])
    right = dict.fromkeys([*TAG_COLUMNS, "uas", "las"], 0)
    for tree, tags, parse in zip(trees, tagged, parses, strict=True):
        for i in range(len(tree.tokens)):
            for column in TAG_COLUMNS:
                right[column] += tags[column][i] == tree.tags[column][i]
            attached = parse.heads[i] == tree.heads[i]
            right["uas"] += attached
            right["las"] += attached and parse.labels[i] == tree.labels[i]
    count = sum(map(len, sentences))
    return {**{name: total / count for name, total in right.items()}, "count": count}
