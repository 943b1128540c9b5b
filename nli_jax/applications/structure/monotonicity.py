"""Decides entailment from the polarity of the one phrase that differs, as natural logic does.

It speaks only where checkpoints fail: under an operator such as "no" or "every", and on "or".
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nli_jax.applications.structure.edits import Change, Edit, conjunction, find_edit, tops
from nli_jax.applications.structure.findings import Finding, Trees, quoted
from nli_jax.applications.structure.replacements import Ask, lexical_changes, phrase_head, probe
from nli_jax.syntax.polarity import Operator, Polarity, operators, polarities
from nli_jax.syntax.tree import ROOT, Tree

_CONFIDENCE = 0.95  # About how often these rules were right on the development half of MED.
_DEFINITE = ("the", "this", "that", "these", "those")
_FACTIVE_STEMS = ("know", "knew", "reali", "notic", "regret", "rememb", "forg", "aware")
_ALLOWED = {
    Polarity.UPWARD: "widened but not narrowed",
    Polarity.DOWNWARD: "narrowed but not widened",
    Polarity.NEITHER: "neither widened nor narrowed",
}


class _Site(NamedTuple):
    """Holds an edit, a tree that has its phrase, and the operators over that phrase."""

    edit: Edit
    tree: Tree
    operators: list[Operator]

    @property
    def polarity(self) -> Polarity:
        return Polarity(math.prod(operator.effect for operator in self.operators))


def _is_presupposed(tree: Tree, word: int, operator: Operator, is_replaced: bool) -> bool:
    """Says whether a word describes something that is taken for granted, whatever the operator.

    "She did not sign the new lease" is about one lease, so it does entail "She did not sign the
    lease". The clause after a verb such as "know", and an indirect question, are alike.
    """
    path = [above for above in tree.path_to_root(word) if above in operator.scope]
    for clause in (above for above in path if tree.relations[above] == "ccomp"):
        is_question = {"whether", "if"} & set(tree.dependent_words(clause, "mark"))
        if is_question or tree.lower(tree.heads[clause]).startswith(_FACTIVE_STEMS):
            return True
    if (noun := phrase_head(tree, word) if is_replaced else tree.heads[word]) == ROOT:
        return False
    is_partitive = tree.relations[noun] == "nmod" and tree.heads[noun] in operator.words
    if is_partitive or set(tree.children(noun)) & set(operator.words):
        return False  # As in "none of the dogs" and "all the dogs".
    is_definite = any(word in _DEFINITE for word in tree.dependent_words(noun, "det"))
    return is_definite or bool(tree.children(noun, "nmod:poss"))


def _operators_over(tree: Tree, span: range, is_replaced: bool) -> list[Operator] | None:
    """Returns the operators over a phrase, or None if they are in doubt or the phrase has one."""
    found = list(operators(tree))
    if any(op.words[-1] in span and not op.scope <= set(span) for op in found):
        return None
    outside = [operator for operator in found if operator.words[-1] not in span]
    by_top = [[op for op in outside if word in op.scope] for word in tops(tree, span)]
    if not by_top or any(over != by_top[0] for over in by_top):
        return None
    word, over = tops(tree, span)[0], by_top[0]
    return None if any(_is_presupposed(tree, word, op, is_replaced) for op in over) else over


def _site(trees: Trees, edit: Edit) -> _Site | None:
    """Returns where an edit stands, or None if the parses leave its polarity in doubt."""
    sides = [(t, span) for t, span in zip(trees, (edit.removed, edit.added), strict=True) if span]
    found = [(tree, _operators_over(tree, span, len(sides) == 2)) for tree, span in sides]
    sites = [_Site(edit, tree, over) for tree, over in found if over is not None]
    if len(sites) < len(sides) or len({site.polarity for site in sites}) > 1:
        return None
    if len(sides) == 1 and sites[0].tree.is_malformed:  # The other tree must bear it out.
        other, gap = (trees.premise, edit.removed) if edit.added else (trees.hypothesis, edit.added)
        if polarities(other)[max(0, gap.start - 1)] != sites[0].polarity:
            return None
    return sites[0]


def _is_plain_disjunct(site: _Site) -> bool:
    """Says whether an edit adds or removes a disjunct in the report of an event.

    Under a modal verb or in a habit, "or" often means both: "You may have tea or coffee".
    """
    edit, tree = site.edit, site.tree
    if not edit.change or conjunction(tree, span := edit.added or edit.removed) != "or":
        return False
    verbs = (tree.root, *tree.children(tree.root, "cop", "conj"))
    is_event = any(tree.tags[verb] in ("VBD", "VBG", "VBN") for verb in verbs)
    is_event &= not {"is", "are"} & set(tree.dependent_words(tree.root, "aux:pass"))
    # "Maize, or corn" names one thing twice, and "two or three" is an estimate.
    around = slice(max(0, span.start - 1), span.stop)
    is_one_thing = "," in tree.tokens[around] or "CD" in tree.tags[around]
    return is_event and "MD" not in tree.tags and not is_one_thing


def _telling_site(trees: Trees) -> _Site | None:
    """Returns the site of a pair's edit, unless polarity has nothing sure to add there."""
    if all(tree.is_malformed for tree in trees) or not (edit := find_edit(trees)):
        return None
    site = _site(trees, edit)
    return site if site and (site.operators or _is_plain_disjunct(site)) else None


def _finding(trees: Trees, site: _Site, change: Change) -> Finding:
    """Returns entailment if the edit goes the way that its polarity allows."""
    removed, added, _ = site.edit
    old, new = quoted(trees.premise, removed), quoted(trees.hypothesis, added)
    edit = f"replacing {old} with {new}" if removed and added else ""
    edit = edit or (f"adding {new}" if added else f"dropping {old}")
    names = " and ".join(quoted(site.tree, operator.words) for operator in site.operators)
    reason = (
        f"{f'Under {names}' if names else 'In a plain statement'}, a phrase can be "
        f"{_ALLOWED[site.polarity]}, and {edit} {'widens' if change > 0 else 'narrows'} it."
    )
    return Finding(int(change) == site.polarity, _CONFIDENCE, reason, trees, (removed, added))


def polarity_findings(pairs: Sequence[Trees], ask: Ask) -> list[Finding | None]:
    """Returns what polarity says of each pair of trees. `ask` is called once for all of them."""
    sites = {n: site for n, trees in enumerate(pairs) if (site := _telling_site(trees))}
    changes = {n: site.edit.change for n, site in sites.items()}
    unknown = (n for n, change in changes.items() if not change)
    probes = {n: found for n in unknown if (found := probe(pairs[n], sites[n].edit))}
    changes |= zip(probes, lexical_changes(list(probes.values()), ask), strict=True)
    findings = {n: _finding(pairs[n], sites[n], change) for n, change in changes.items() if change}
    return [findings.get(number) for number in range(len(pairs))]
