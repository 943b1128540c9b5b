"""Converts a dependency tree to a graph of phrases and labelled edges, like Open IE's tuples."""

from typing import NamedTuple

from nli_jax.models.inputs import EDGE_LABELS, EDGE_PREPOSITIONS
from parser_port.parser import Parse

# Universal Dependencies' names, and the Stanford ones of AllenNLP's parsers.
_SUBJECTS = ("nsubj", "csubj")
_MOVED_TO_COPULA = (*_SUBJECTS, "aux", "mark")
_IN_PREDICATE = ("aux", "neg", "advmod", "compound:prt", "prt", "mark", "expl", "cc")


class PhraseGraph(NamedTuple):
    """Describes a sentence's phrases and edges, with one number per word in each field.

    Words count from 1, and 0 means none. `nodes` gives the head word of each word's phrase. At a
    head word, `sources` and `labels` give the incoming edge. At a clause's first object, `subjects`
    gives a second incoming edge, from the clause's subject.
    """

    nodes: list[int]
    sources: list[int]
    labels: list[int]
    subjects: list[int]


def _with_copulas_as_heads(parse: Parse) -> tuple[dict[int, int], dict[int, str]]:
    """Returns heads and relations by word, rewired so that "is" is the root of "Ice is a solid"."""
    heads, relations = dict(enumerate(parse.heads, 1)), dict(enumerate(parse.labels, 1))
    for copula in [word for word in heads if relations[word] == "cop" and heads[word]]:
        complement = heads[copula]
        for word in heads:
            if heads[word] == complement and relations[word].startswith(_MOVED_TO_COPULA):
                heads[word] = copula
        heads[copula], relations[copula] = heads[complement], relations[complement]
        heads[complement], relations[complement] = copula, "obj"
    return heads, relations


def phrase_graph(parse: Parse) -> PhraseGraph:
    """Groups a parse's words into predicate, subject and object phrases, and links the phrases.

    The root and every word that has a subject are predicates. Objects are split at prepositions.
    """
    heads, relations = _with_copulas_as_heads(parse)
    children: dict[int, list[int]] = {word: [] for word in (0, *heads)}
    for word, head in heads.items():
        children[head].append(word)
    graph = PhraseGraph(*([0] * len(heads) for _ in PhraseGraph._fields))

    def subjects(word: int) -> list[int]:
        return [child for child in children[word] if relations[child].startswith(_SUBJECTS)]

    def preposition(word: int) -> str | None:
        marks = [child for child in children[word] if relations[child] == "case" and child < word]
        if relations[word] == "prep":
            marks.append(word)
        if not marks:
            return None
        mark = parse.tokens[marks[0] - 1].lower()
        return mark if mark in EDGE_PREPOSITIONS else "another preposition"

    # Each entry is a word, its head's phrase, and that phrase's role in the clause.
    waiting = [(word, 0, "") for word in children[0]]
    while waiting:
        word, node, role = waiting.pop()
        label = None
        if not node or subjects(word):
            node, role = word, "predicate"
        elif relations[word] == "punct" and not children[word]:
            continue
        elif relations[word].startswith(_SUBJECTS):
            label = role = "subject"
        elif role == "predicate" and heads[word] == node:
            if not relations[word].startswith(_IN_PREDICATE):
                label, role = preposition(word) or "object", "object"
        elif role == "object":
            label = preposition(word)
        if label:
            graph.sources[word - 1], graph.labels[word - 1] = node, EDGE_LABELS.index(label)
            node = word
        graph.nodes[word - 1] = node
        waiting += [(child, node, role) for child in children[word]]
    for predicate in filter(subjects, heads):
        linked = [word for word in children[predicate] if graph.sources[word - 1] == predicate]
        objects = [word for word in linked if word > predicate and word not in subjects(predicate)]
        if objects:
            graph.subjects[objects[0] - 1] = subjects(predicate)[0]
    return graph
