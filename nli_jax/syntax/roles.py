"""Reads from a dependency tree who did what to whom, in the manner of enhanced dependencies.

A passive, a relative clause and a participle give the same roles as the plain active clause, and
conjuncts share a role.
"""

from collections.abc import Iterator
from typing import NamedTuple

from nli_jax.syntax.tree import SUBJECTS, Tree
from nli_jax.syntax.word_lists import LIGHT_NOUNS

SUBJECT, OBJECT, MODIFIER = "subject", "object", "modifier"
_BY_RELATION = {
    **{"nsubj": SUBJECT, "obl:agent": SUBJECT, "nsubj:pass": OBJECT, "obj": OBJECT, "iobj": "to"},
    **dict.fromkeys(("amod", "nummod", "compound", "flat", "advmod"), MODIFIER),
    "nmod:poss": "of",
}
_RELATIVE_PRONOUNS = ("who", "whom", "which", "that")


class Link(NamedTuple):
    """Says that `dependent` has a role with `head`: subject, object, modifier or a preposition."""

    head: int
    role: str
    dependent: int


def _role(tree: Tree, word: int) -> str | None:
    """Returns the role of a word with its own head."""
    if tree.relations[word] == "nsubj:pass" and not tree.children(tree.heads[word], "aux:pass"):
        return SUBJECT  # With no auxiliary, the verb is a past tense that was misread.
    if role := _BY_RELATION.get(tree.relations[word]):
        return role
    if not tree.relations[word].startswith(("obl", "nmod")):
        return None
    preposition = " ".join(tree.dependent_words(word, "case"))
    is_agent = preposition == "by" and tree.tags[tree.heads[word]] == "VBN"
    return SUBJECT if is_agent else preposition or None


def _understood_role(tree: Tree, verb: int) -> str:
    """Returns the role of a verb's unspoken subject, which is the object if the verb is passive."""
    # The tagger often takes the participle in "the ferry delayed at sea" for a past tense.
    is_participle = tree.tags[verb] in ("VBN", *["VBD"] * (tree.relations[verb] == "acl"))
    is_passive = is_participle and not tree.children(verb, "obj", "aux")
    return OBJECT if is_passive or tree.children(verb, "aux:pass") else SUBJECT


def _surface_subjects(tree: Tree, verb: int) -> list[int]:
    """Returns a predicate's grammatical subject, which it may take from the word it depends on."""
    relation, head = tree.relations[verb], tree.heads[verb]
    if subjects := tree.children(verb, *SUBJECTS):
        return subjects
    if relation.startswith("acl"):
        return [head]
    if relation == "xcomp" and (objects := tree.children(head, "obj", "iobj")):
        return objects
    return _surface_subjects(tree, head) if relation in ("xcomp", "advcl", "conj") else []


def _antecedent(tree: Tree, word: int) -> int:
    """Returns the noun that a relative pronoun stands for, and any other word unchanged."""
    if tree.lower(word) in _RELATIVE_PRONOUNS:
        for above in tree.path_to_root(word):
            if tree.relations[above] == "acl:relcl":
                return tree.heads[above]
    return word


def _lacks_its_pronoun(tree: Tree, verb: int) -> bool:
    """Says whether a verb heads a relative clause like that of "the ferry the storm delayed"."""
    has_pronoun = set(tree.dependent_words(verb)) & set(_RELATIVE_PRONOUNS)
    has_object = tree.children(verb, "obj", "nsubj:pass")
    is_marked = "that" in tree.dependent_words(verb, "mark")
    return tree.relations[verb] == "acl:relcl" and not has_object and (is_marked or not has_pronoun)


def _direct_links(tree: Tree) -> Iterator[Link]:
    for word in tree.positions:
        if role := _role(tree, word):
            yield Link(tree.heads[word], role, word)
        is_predicate = tree.tags[word].startswith("VB") or tree.children(word, "cop")
        if is_predicate and not tree.children(word, *SUBJECTS):
            role = _understood_role(tree, word)
            yield from (Link(word, role, subject) for subject in _surface_subjects(tree, word))
        elif _lacks_its_pronoun(tree, word):
            yield Link(word, OBJECT, tree.heads[word])


def _sharing_a_role(tree: Tree, word: int) -> list[int]:
    """Returns a word with its conjuncts, its other names, and the whole that it is a part of."""
    others = tree.children(word, "conj", "appos")
    others = [other for other in others if not tree.children(other, *SUBJECTS, "case", "cop")]
    if tree.tags[word] in ("CD", "DT", "JJ", "JJS") or tree.lower(word) in LIGHT_NOUNS:
        wholes = tree.children(word, "nmod")
        others += [whole for whole in wholes if "of" in tree.dependent_words(whole, "case")]
    for verb in tree.children(word, "acl"):  # "enzymes called lipases"
        is_naming = tree.lower(verb) in ("called", "named", "termed", "known")
        others += tree.children(verb, "xcomp", "obl") if is_naming else []
    return [word, *(each for other in others for each in _sharing_a_role(tree, other))]


def links(tree: Tree) -> list[Link]:
    """Returns every role in a sentence, in the order of its words."""
    return [
        Link(head, role, each)
        for head, role, dependent in _direct_links(tree)
        for each in _sharing_a_role(tree, _antecedent(tree, dependent))
    ]
