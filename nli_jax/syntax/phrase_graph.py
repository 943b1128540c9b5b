"""A sentence as phrases and edges, in the shape of Open IE's tuples, from its dependency tree."""

from typing import NamedTuple

from nli_jax.models.inputs import EDGE_LABELS, EDGE_PREPOSITIONS
from parser_port.parser import Parse

# Universal Dependencies' names, and the Stanford ones of AllenNLP's parsers.
_SUBJECTS = ("nsubj", "csubj")
_IN_PREDICATE = ("aux", "neg", "advmod", "compound:prt", "prt", "mark", "expl", "cc")


class PhraseGraph(NamedTuple):
    """Each field has a number for each word. Words count from 1, and 0 is none.

    A phrase goes by its head word, which `nodes` gives. At that word, `sources` and `labels` give
    the edge into the phrase, and at a clause's first object, `subjects` gives one more.
    """

    nodes: list[int]
    sources: list[int]
    labels: list[int]
    subjects: list[int]


def _with_copulas_as_heads(parse: Parse) -> tuple[dict[int, int], dict[int, str]]:
    """Heads and relations by word, such that "is" is the predicate of "Ice is a solid"."""
    heads, relations = dict(enumerate(parse.heads, 1)), dict(enumerate(parse.labels, 1))
    for copula in [word for word in heads if relations[word] == "cop" and heads[word]]:
        said = heads[copula]
        for word in heads:
            if heads[word] == said and relations[word].startswith((*_SUBJECTS, "aux", "mark")):
                heads[word] = copula
        heads[copula], relations[copula] = heads[said], relations[said]
        heads[said], relations[said] = copula, "obj"
    return heads, relations


def phrase_graph(parse: Parse) -> PhraseGraph:
    """The root, and each word with a subject, is a predicate. Objects split at prepositions."""
    heads, relations = _with_copulas_as_heads(parse)
    children: dict[int, list[int]] = {word: [] for word in (0, *heads)}
    for word, head in heads.items():
        children[head].append(word)
    graph = PhraseGraph(*([0] * len(heads) for _ in PhraseGraph._fields))

    def subjects(word: int) -> list[int]:
        return [child for child in children[word] if relations[child].startswith(_SUBJECTS)]

    def preposition(word: int) -> str | None:
        marks = [own for own in children[word] if relations[own] == "case" and own < word]
        marks += [word] * (relations[word] == "prep")
        if not marks:
            return None
        mark = parse.tokens[marks[0] - 1].lower()
        return mark if mark in EDGE_PREPOSITIONS else "another preposition"

    # Each entry is a word, its head's phrase, and that phrase's part in the clause.
    waiting = [(word, 0, "") for word in children[0]]
    while waiting:
        word, node, part = waiting.pop()
        label = None
        if not node or subjects(word):
            node, part = word, "predicate"
        elif relations[word] == "punct" and not children[word]:
            continue
        elif relations[word].startswith(_SUBJECTS):
            label = part = "subject"
        elif part == "predicate" and heads[word] == node:
            if not relations[word].startswith(_IN_PREDICATE):
                label, part = preposition(word) or "object", "object"
        elif part == "object":
            label = preposition(word)
        if label:
            graph.sources[word - 1], graph.labels[word - 1] = node, EDGE_LABELS.index(label)
            node = word
        graph.nodes[word - 1] = node
        waiting += [(child, node, part) for child in children[word]]
    for predicate in filter(subjects, heads):
        own = [word for word in children[predicate] if graph.sources[word - 1] == predicate]
        if objects := [
            word for word in own if word > predicate and word not in subjects(predicate)
        ]:
            graph.subjects[objects[0] - 1] = subjects(predicate)[0]
    return graph
