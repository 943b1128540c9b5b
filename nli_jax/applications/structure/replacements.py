"""Asks the checkpoint which of two phrases is wider, in plain sentences with no negation."""

from collections.abc import Callable, Sequence

import numpy as np

from nli_jax.applications.grounding.words import FUNCTION_WORDS
from nli_jax.applications.structure.edits import Change, Edit, may_restrict, tops
from nli_jax.applications.structure.findings import Trees
from nli_jax.syntax.polarity import may_be_operator
from nli_jax.syntax.tree import Tree, text_of

Probe = tuple[str, str]  # A premise and a hypothesis.
# Returns the checkpoint's log-odds of entailment for each probe.
Ask = Callable[[Sequence[Probe]], np.ndarray]
_LONGEST_PHRASE, _LONGEST_OBJECT = 8, 3  # In words.
# In log-odds: how sure the checkpoint must be of one direction, and how much less of the other.
_SURE, _MARGIN = 2.0, 1.0


def _has_operator(tree: Tree, words: Sequence[int]) -> bool:
    return any(may_be_operator(tree.lower(word)) for word in words)


def _is_plain_phrase(tree: Tree, span: range) -> bool:
    """Says whether a span is a short phrase of content, with no number, conjunction or operator."""
    return (
        len(span) <= _LONGEST_PHRASE
        and may_restrict(tree, span)
        and not any(tree.tags[word] in ("CD", "CC", "MD") for word in span)
        and not any(tree.lower(word) in FUNCTION_WORDS for word in tops(tree, span))
    )


def phrase_head(tree: Tree, word: int) -> int:
    """Returns the noun or the verb that an adjective or the like modifies, or else the word."""
    while tree.relations[word] in ("amod", "compound", "advmod", "det", "nummod"):
        word = tree.heads[word]
    return word


def _surroundings(tree: Tree, span: range, word: int) -> tuple[int, int, str]:
    """Returns how far the phrase of `word` reaches before and after a span, and its head's tag."""
    head = phrase_head(tree, word)
    parts = [head, *tree.spans(tree.children(head, "amod", "compound", "compound:prt"))]
    objects = tree.spans(tree.children(head, "obj"))
    if len(objects) <= _LONGEST_OBJECT and not _has_operator(tree, objects):
        parts += objects
    return max(0, span.start - min(parts)), max(0, max(parts) + 1 - span.stop), tree.tags[head]


def _sentence(tree: Tree, words: list[int], head_tags: Sequence[str]) -> str:
    """Puts a verb, an adjective or a noun, with its modifiers, into a sentence of its own."""
    text = text_of(tree.words(words))
    if all(tag.startswith("VB") for tag in head_tags):
        return f"They {'are ' if tree.tags[words[0]] == 'VBG' else ''}{text}."
    if "JJ" in head_tags:
        return f"It is {text}."
    nouns = [tree.tags[word] for word in words if tree.tags[word].startswith("NN")] or ["NN"]
    if nouns[-1].endswith("S"):
        return f"These are {text}."
    is_bare = nouns[-1] == "NNP" or tree.lower(words[0]) in FUNCTION_WORDS
    return f"This is {'' if is_bare else 'an ' if text[0].lower() in 'aeiou' else 'a '}{text}."


def probe(trees: Trees, edit: Edit) -> Probe | None:
    """Returns two upward sentences with an edit's old and new phrase, or None if there are none.

    For "No poodle barked" and "No dog barked" they are "This is a poodle." and "This is a dog."
    """
    sides = list(zip(trees, (edit.removed, edit.added), strict=True))
    if not all(_is_plain_phrase(*side) for side in sides):
        return None
    if edit.removed and edit.added:
        around = [_surroundings(t, span, (tops(t, span) or span)[0]) for t, span in sides]
    else:  # The shorter sentence has only the word beside the gap, which both must then include.
        (longer, span), (shorter, gap) = sides if edit.removed else sides[::-1]
        governs_next = any(head in span for head in longer.heads[span.stop : -1])
        if (neighbour := gap.start - (not governs_next)) not in shorter.positions:
            return None
        before, after, tag = _surroundings(shorter, gap, neighbour)
        around = [(max(before, not governs_next), max(after, governs_next), tag)]
    befores, afters, head_tags = zip(*around, strict=True)
    sentences = []
    for tree, span in sides:
        phrase = tree.positions[max(0, span.start - max(befores)) : span.stop + max(afters)]
        words = [word for word in phrase if tree.lower(word) not in ("any", "ever", ".", ",", "!")]
        if not words or _has_operator(tree, words):
            return None
        sentences.append(_sentence(tree, words, head_tags))
    return sentences[0], sentences[1]


def _change(forward: float, backward: float) -> Change | None:
    if max(forward, backward) < _SURE or abs(forward - backward) < _MARGIN:
        return None
    return Change.WIDER if forward > backward else Change.NARROWER


def lexical_changes(probes: Sequence[Probe], ask: Ask) -> list[Change | None]:
    """Returns whether each probe's second phrase is wider or narrower, or None if neither."""
    forward, backward = ask([*probes, *((new, old) for old, new in probes)]).reshape(2, -1)
    return list(map(_change, forward, backward))
