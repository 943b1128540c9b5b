"""Parses the sentences that the rules may use, and caches their trees."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence

from nli_jax.data.pairs import Pair, Truncations, tokenized
from nli_jax.runtime.locations import cache_folder
from nli_jax.runtime.progress import progress_bar
from nli_jax.syntax.english import is_english
from nli_jax.syntax.made.filters import LONGEST, is_plain
from nli_jax.syntax.tree import Tree, Words
from parser_port.errors import InputError
from parser_port.io.chunks import take
from parser_port.io.storage import write_json
from parser_port.parser import Parse, Parser

logger = logging.getLogger(__name__)
_SHARD_SENTENCES = 4096
_NEEDED_RELATIONS = ("nsubj", "nsubj:pass", "obj", "obl", "nmod", "amod", "det", "case", "conj")


def require_known_labels(parser: Parser) -> None:
    """Raises InputError unless the parser has the relations and tags that the rules rely on."""
    if missing := [name for name in _NEEDED_RELATIONS if name not in parser.spec.labels]:
        cause = f"this parser has no {', '.join(missing)}"
    elif parser.spec.tag_column != "xpos":
        cause = f"this parser reads {parser.spec.tag_column.upper()} tags"
    else:
        return
    raise InputError(
        "The rules that make pairs need the relations of Universal Dependencies 2 and Penn "
        f"Treebank tags, and {cause}. Use the bundled parser, or make the pairs with augment and "
        "add them to your data."
    )


def plain_trees(pairs: Iterable[Pair], parser: Parser) -> list[Tree]:
    """Returns a tree for each distinct plain English sentence. Refuses mostly non-English data."""
    sentences: dict[Words, None] = {}
    remaining = iter(pairs)
    while chunk := take(remaining, _SHARD_SENTENCES, lambda pair: pair.characters):
        # A sentence that is truncated here is too long to be plain, so it needs no warning.
        for pair in tokenized(chunk, LONGEST + 1, Truncations()):
            sentences |= {s.tokens: None for s in pair.sentences if s.tokens and is_plain(s.tokens)}
    vocabulary = parser.tagger.spec.lexicon.words
    plain, trees = [tokens for tokens in sentences if is_english(tokens, vocabulary)], []
    if 2 * len(plain) < len(sentences):
        example = next(tokens for tokens in sentences if not is_english(tokens, vocabulary))
        raise InputError(
            "Pairs can be made from English only, and most of these sentences are not, such as "
            f"{' '.join(example)!r}."
        )
    with progress_bar("trees", "sentence", total=len(plain), delay=1, leave=False) as bar:
        for start in range(0, len(plain), _SHARD_SENTENCES):
            shard = plain[start : start + _SHARD_SENTENCES]
            trees += _cached_trees(shard, parser)
            bar.update(len(shard))
    return trees


def _cached_trees(sentences: Sequence[Words], parser: Parser) -> list[Tree]:
    key = hashlib.sha256(json.dumps([parser.fingerprint, sentences]).encode()).hexdigest()
    path = cache_folder() / "syntax" / f"trees-{key[:32]}.json"
    try:
        parses = json.loads(path.read_bytes())
    except (OSError, ValueError):
        parses = None
    if parses is None:
        found = parser.parse([list(tokens) for tokens in sentences])
        parses = [[parse.tags, parse.heads, parse.labels] for parse in found]
        try:
            write_json(path, parses, compact=True)
        except OSError as error:
            logger.warning("Trees are not cached (%s). NLI_JAX_CACHE moves the cache.", error)
    return [Tree.of(Parse(list(s), *parse)) for s, parse in zip(sentences, parses, strict=True)]
