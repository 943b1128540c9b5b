"""Tags and parses a file of plain sentences or of CoNLL-U, and produces CoNLL-U."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from conllu.parser import DEFAULT_FIELDS

from parser_port.io.chunks import take
from parser_port.io.text_files import read_lines
from parser_port.parser import Parser, check_parse_length
from parser_port.tokenizer import tokenize
from parser_port.treebank import read_conllu

_CHUNK_SENTENCES = 2048
_WORD_LINE = re.compile(r"\d[\d.-]*(\t[^\t]*){5,}|1(-\d+)?\s+\S.*\s_(\s|$)")
_CONLLU_COMMENT = re.compile(r"#\s*(sent_id|text)\s*=")
Block = list[str]  # The CoNLL-U lines of one sentence, including its comments.


def annotate_file(parser: Parser, path: Path, encoding: str = "") -> Iterator[str]:
    """Yields a parsed CoNLL-U block for each sentence of a plain-text or CoNLL-U file.

    CoNLL-U input keeps its tokens, comments and other columns; only tags and trees are replaced.
    """
    return _annotate_blocks(parser, _read_blocks(path, encoding))


def annotate_texts(parser: Parser, texts: Iterable[str], origin: Path) -> Iterator[str]:
    """Yields a parsed CoNLL-U block for each sentence. `origin` names their file in errors."""
    return _annotate_blocks(parser, _read_text(texts, origin))


def _annotate_blocks(parser: Parser, blocks: Iterator[Block]) -> Iterator[str]:
    while chunk := take(blocks, _CHUNK_SENTENCES, lambda block: sum(map(len, block))):
        # Empty nodes belong to the enhanced graph, which described the old tree.
        tables = [[x.split("\t") for x in b if not re.match(r"\d+\.", x)] for b in chunk]
        sentences = [[cells for cells in table if cells[0].isdigit()] for table in tables]
        _fill_columns(parser, list(filter(None, sentences)))
        for table, words in zip(tables, sentences, strict=True):
            # Comments that stand alone join the next sentence, since a block must have words.
            yield "".join("\t".join(cells) + "\n" for cells in table) + ("\n" if words else "")


def _fill_columns(parser: Parser, sentences: list[list[list[str]]]) -> None:
    """Writes predicted tags and trees into each word's list of CoNLL-U cells, in place."""
    tokens = [[cells[1] for cells in words] for words in sentences]
    tagged = parser.tagger.tag(tokens)
    parses = parser.parse(tokens, [tags[parser.spec.tag_column] for tags in tagged])
    for words, tags, parse in zip(sentences, tagged, parses, strict=True):
        heads, blanks = list(map(str, parse.heads)), ["_"] * len(words)
        columns = {**tags, "head": heads, "deprel": parse.labels, "deps": blanks}
        for name, values in columns.items():
            for cells, value in zip(words, values, strict=True):
                cells[DEFAULT_FIELDS.index(name)] = value


def _read_blocks(path: Path, encoding: str) -> Iterator[Block]:
    """Reads a file as CoNLL-U if its first lines look like CoNLL-U, and otherwise as plain text."""
    lines, start = read_lines(path, None, encoding), []
    for line in lines:
        start.append(line)
        if line.strip() and not line.startswith("#"):
            break
    everything = itertools.chain(start, lines)
    if start and (_WORD_LINE.match(start[-1].strip()) or any(map(_CONLLU_COMMENT.match, start))):
        return (block for _, _, block in read_conllu(everything, path))
    return _read_text(everything, path)


def _read_text(lines: Iterable[str], path: Path) -> Iterator[Block]:
    """Tokenizes each non-empty line into a CoNLL-U block whose annotation columns are blank."""
    for number, line in enumerate(lines, 1):
        text = unicodedata.normalize("NFC", " ".join(line.split()))  # As CoNLL-U requires.
        tokens = tokenize(text)
        check_parse_length(tokens, f"{path}, line {number},")
        block, end = [f"# sent_id = {number}", f"# text = {text}"], 0
        for position, token in enumerate(tokens, 1):
            end = text.index(token, end) + len(token)
            misc = "SpaceAfter=No" if text[end : end + 1].strip() else "_"
            block.append("\t".join([str(position), token, *"_" * 7, misc]))
        if tokens:
            yield block
