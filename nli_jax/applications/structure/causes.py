"""Finds why a hypothesis may not follow from a premise that has all of its words.

A word has another role in the premise, or the premise mentions the hypothesis's clause without
asserting it, or the premise only seems to have that clause until its last verb is read.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nli_jax.applications.structure.findings import Trees, quoted
from nli_jax.applications.structure.overlap import content_keys, word_key
from nli_jax.syntax.made.filters import is_symmetric
from nli_jax.syntax.polarity import may_be_operator
from nli_jax.syntax.roles import MODIFIER, OBJECT, SUBJECT, Link, links
from nli_jax.syntax.tree import FINITE, ROOT, SUBJECTS, Tree
from nli_jax.syntax.word_lists import HEDGING_ADVERBS, listed

_SUSPENDING = HEDGING_ADVERBS + listed("if unless provided assuming supposing in_case as_long_as")
_ATTITUDE = re.compile(
    "suspect|claim|think|thought|guess|imagin|assum|fear|hop[ei]|suppos|believ|dream|alleg|specul"
    "|pretend|wish|expect|doubt|den[iy]"
)
# Readers take "Police said that he fled" and "I think he fled" as support for "He fled".
_REPORT = re.compile(r"\b(said|says?|told|tells?|report(s|ed) that|i (think|guess|believe))\b")


class Cause(NamedTuple):
    """Holds a reason, and the positions of the words that it is about in each tree."""

    reason: str
    marked: tuple[Sequence[int], Sequence[int]]


def is_attitude(word: str, tag: str) -> bool:
    """Says whether a word is a verb such as "believe", which does not vouch for its clause."""
    return tag.startswith("VB") and bool(_ATTITUDE.match(word.lower()))


def _name(tree: Tree, word: int) -> str:
    parts = tree.children(word, "flat", "compound") if tree.tags[word].startswith("NNP") else []
    return quoted(tree, [word, *parts])


def _role_of(tree: Tree, link: Link) -> str:
    """Describes a link's dependent, as in "is the subject of 'laughed'"."""
    head = quoted(tree, [link.head])
    if link.role not in (SUBJECT, OBJECT):
        return f"modifies {head}" if link.role == MODIFIER else f"goes with {head} by '{link.role}'"
    is_passive = tree.children(link.head, "aux:pass") or tree.relations[link.head] == "acl"
    if is_passive and tree.tags[link.head] != "VBG" and not tree.children(link.head, "obj"):
        return f"is the {'agent' if link.role == SUBJECT else 'passive subject'} of {head}"
    return f"is the {link.role} of {head}"


def _links_by_words(tree: Tree) -> dict[tuple[str, str, str], Link]:
    keys = list(map(word_key, tree.tokens))
    return {(keys[link.head], link.role, keys[link.dependent]): link for link in links(tree)}


def _may_exchange_roles(trees: Trees, link: Link) -> bool:
    """Says whether a verb is like "meet", or like "break" in "He broke it" and "It broke"."""
    premise, hypothesis = trees
    verb, noun = (word_key(hypothesis.tokens[word]) for word in (link.head, link.dependent))
    as_object = _links_by_words(premise).get((verb, OBJECT, noun))
    was_object = as_object is not None and premise.relations[as_object.dependent] == "obj"
    is_intransitive = not hypothesis.children(link.head, "obj", "aux:pass")
    return is_symmetric(hypothesis.tokens[link.head]) or (was_object and is_intransitive)


def _clashes(trees: Trees) -> Iterator[tuple[Link, Link]]:
    """Yields each link of the hypothesis that the premise lacks, with a rival link there.

    The rival gives the role to another word, or the word another role. Without one, the link may
    be missing only because the parser attached a phrase elsewhere.
    """
    stated, claimed = map(_links_by_words, trees)
    rivals = {key: link for key, link in stated.items() if key not in claimed}
    for (head, role, dependent), link in claimed.items():
        is_core = role in (SUBJECT, OBJECT)
        alike = (MODIFIER, "of") if role in (MODIFIER, "of") else (role,)  # "blood flow"
        if any((head, each, dependent) in stated for each in alike):
            continue
        if is_core and _may_exchange_roles(trees, link):
            continue
        for (other_head, other_role, other), rival in rivals.items():
            is_taken = (other_head, other_role) == (head, role) and role != MODIFIER
            differs = (
                is_core or other_role == role == MODIFIER or other_role not in (role, MODIFIER)
            )
            if is_taken or (other == dependent and differs):
                yield link, rival


def other_role(trees: Trees) -> Cause | None:
    """Finds a word whose role differs: "mechanic" in "The pilot behind the mechanic laughed"."""

    def rank(clash: tuple[Link, Link]) -> tuple[bool, bool]:
        link, rival = clash  # Subjects and objects say the most.
        return link.role not in (SUBJECT, OBJECT), rival.role != link.role

    if not (found := min(_clashes(trees), key=rank, default=None)):
        return None
    (premise, hypothesis), (link, rival) = trees, found
    stated, claimed = _role_of(premise, rival), _role_of(hypothesis, link)
    first, second = _name(premise, rival.dependent), _name(hypothesis, link.dependent)
    reason = f"In the premise {first} {stated}, but in the hypothesis {second} {claimed}."
    if stated == claimed:
        reason = f"In the premise it is {first}, and not {second}, that {stated}."
    return Cause(reason, ([rival.dependent], [link.dependent]))


def _phrase_at(tree: Tree, start: int, phrases: Sequence[str]) -> range:
    """Returns the positions of the one of `phrases` that begins at `start`, or an empty range."""
    start += tree.tokens[start] == ","
    text = " ".join([*tree.tokens[start:], ""]).lower()
    found = (phrase for phrase in phrases if text.startswith(f"{phrase} "))
    return range(start, start + len(next(found, "").split()))


def _finite_verbs(tree: Tree) -> list[int]:
    return [word for word in tree.positions if tree.tags[word] in (*FINITE, "MD")]


def _suspending_phrases(tree: Tree, predicate: int) -> Iterator[Sequence[int]]:
    """Yields the phrases, such as "if", that keep a sentence from asserting one of its clauses."""
    yield _phrase_at(tree, 0, _SUSPENDING)  # It governs the whole sentence, however that is parsed.
    for clause in tree.path_to_root(predicate):
        for child in tree.children(clause, "mark", "advmod", "advcl"):
            yield _phrase_at(tree, tree.span(child)[0], _SUSPENDING)
        if (head := tree.heads[clause]) != ROOT:
            yield _phrase_at(tree, tree.span(clause)[0], ["whether"])
            is_complement = tree.relations[clause] in ("ccomp", "xcomp")
            if is_complement and is_attitude(tree.tokens[head], tree.tags[head]):
                yield [head]
    verbs = _finite_verbs(tree) or [0]
    for word in tree.positions[verbs[0] : verbs[-1]]:  # An "or" between two clauses.
        conjunct = tree.heads[word]
        is_clause = tree.children(conjunct, *SUBJECTS, "acl") or tree.tags[conjunct] in FINITE
        if tree.lower(word) == "or" and tree.lower(word + 1) != "not" and is_clause:
            yield [word]


def not_asserted(trees: Trees) -> Cause | None:
    """Finds a phrase that suspends the hypothesis's clause: "if" in "If it rains, we stay"."""
    premise, hypothesis = trees
    stated, claimed = ([word_key(token) for token in tree.tokens] for tree in trees)

    def left_out(verb: int) -> Sequence[int]:
        phrases = _suspending_phrases(premise, verb)
        return next((p for p in phrases if any(stated[word] not in claimed for word in p)), ())

    verbs = [word for word in premise.positions if stated[word] == claimed[hypothesis.root]]
    if not verbs or not all(map(left_out, verbs)):
        return None
    phrase = left_out(verbs[0])
    reason = (
        f"Because of {quoted(premise, phrase)}, the premise does not assert its clause with "
        f"{quoted(premise, verbs[:1])}."
    )
    return Cause(reason, (phrase, [hypothesis.root]))


def garden_path(trees: Trees) -> Cause | None:
    """Finds a later verb whose subject the hypothesis has taken: "While he ate the soup cooled".

    The parser tends to fall for the same reading, which leaves that verb without a subject.
    """
    premise, hypothesis = trees
    claimed = content_keys(hypothesis.tokens)
    for word in reversed(_finite_verbs(premise)[1:]):
        verb = premise.heads[word] if premise.relations[word].startswith(("aux", "cop")) else word
        has_subject = premise.children(verb, *SUBJECTS, "expl", "csubj", "cc")
        if not has_subject and word_key(premise.tokens[verb]) not in claimed:
            reason = (
                f"The premise goes on with {quoted(premise, {word, verb})}, which needs a subject, "
                "so its words do not form the hypothesis's clause."
            )
            return Cause(reason, ([verb], [hypothesis.root]))
    return None


def find_cause(trees: Trees) -> Cause | None:
    """Returns the first cause that the trees show, or None if they show none."""
    stated, claimed = (_REPORT.search(" ".join(tree.tokens).lower()) for tree in trees)
    # A report that has no complement clause was misparsed, as "said the driver fled" often is.
    has_clause = "ccomp" in trees.premise.relations
    if stated and not claimed and (stated[0].startswith("i ") or not has_clause):
        return None
    return not_asserted(trees) or other_role(trees) or garden_path(trees)


def says_the_same(trees: Trees) -> bool:
    """Says whether two plain sentences have the same words in the same roles, as a passive does."""
    # The order of words decides the scope of a quantifier, which roles do not show.
    if any(may_be_operator(token.lower()) for tree in trees for token in tree.tokens):
        return False
    stated, claimed = ((content_keys(t.tokens), _links_by_words(t).keys()) for t in trees)
    return stated == claimed
