"""A file of sentences, or of CoNLL-U, to parsed CoNLL-U."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import conllu

from parser_port.parser import Parser, check_parse_length
from parser_port.text_files import read_lines
from parser_port.tokenizer import tokenize
from parser_port.treebank import read_conllu, words_of

_CHUNK_SENTENCES = 2048
_WORD_LINE = re.compile(r"\d[\d.-]*(\t[^\t]*){5,}")


def annotate_file(parser: Parser, path: Path) -> Iterator[str]:
    """Yields one CoNLL-U block a sentence. From CoNLL-U the tokens are kept; tags are not read."""
    sentences = _read_sentences(path)
    while chunk := list(itertools.islice(sentences, _CHUNK_SENTENCES)):
        tokens = [[word["form"] for word in words_of(sentence)] for sentence in chunk]
        tagged = parser.tagger.tag(tokens)
        parses = parser.parse(tokens, [tags[parser.spec.tag_column] for tags in tagged])
        for sentence, tags, parse in zip(chunk, tagged, parses, strict=True):
            for i, word in enumerate(words_of(sentence)):
                word.update({column: values[i] for column, values in tags.items()})
                word.update(head=parse.heads[i], deprel=parse.labels[i], deps=None)
            # Empty nodes belong to the enhanced graph, which described the old tree.
            yield sentence.filter(id=lambda id: isinstance(id, int) or id[1] != ".").serialize()


def _read_sentences(path: Path) -> Iterator[conllu.TokenList]:
    lines, start = read_lines(path), []
    for line in lines:
        start.append(line)
        if line.strip() and not line.startswith("#"):
            break
    everything = itertools.chain(start, lines)
    if start and _WORD_LINE.match(start[-1]):
        return (sentence for _, sentence in read_conllu(everything, path))
    return _read_text(everything, path)


def _read_text(lines: Iterable[str], path: Path) -> Iterator[conllu.TokenList]:
    for number, line in enumerate(lines, 1):
        text = unicodedata.normalize("NFC", " ".join(line.split()))  # As CoNLL-U requires.
        tokens = tokenize(text)
        check_parse_length(tokens, f"{path}, line {number},")
        words, end = [], 0
        for position, token in enumerate(tokens, 1):
            end = text.index(token, end) + len(token)
            word = conllu.Token(
                dict.fromkeys(conllu.parser.DEFAULT_FIELDS), id=position, form=token
            )
            if text[end : end + 1].strip():
                word["misc"] = {"SpaceAfter": "No"}
            words.append(word)
        if words:
            yield conllu.TokenList(words, conllu.Metadata(sent_id=str(number), text=text))
