"""Decides who did what to whom, where the premise has every word of the hypothesis.

The tree model's log-odds of entailment are added to the checkpoint's. The sum overturns the
checkpoint only if the trees also show a cause that can be put into words.
"""

from collections.abc import Sequence

import numpy as np

from nli_jax.applications.structure.candidates import Parsed
from nli_jax.applications.structure.causes import find_cause, says_the_same
from nli_jax.applications.structure.findings import Finding, Trees
from nli_jax.applications.structure.tree_model import bundled_tree_model

# These were chosen on made pairs, and on one half of PAWS dev and of MNLI dev.
_MOST_TRUST = 5.0  # The checkpoint's log-odds are clipped, since it is surest where words overlap.
_REORDERED_PRIOR = -2.5  # A reordered sentence is entailed less often than a shortened one.
_FEW_WORDS = 3  # A hypothesis that is shorter by fewer words than this counts as reordered.
_SAME_ROLES = "The two sentences have the same words, and each word has the same role in both."


def _claim(trees: Trees, is_entailed: bool) -> Finding | None:
    """Returns what the trees hold against the checkpoint's answer, before it is weighed."""
    if not is_entailed:
        return Finding(True, 1.0, _SAME_ROLES, trees) if says_the_same(trees) else None
    cause = find_cause(trees)
    return Finding(False, 1.0, cause.reason, trees, cause.marked) if cause else None


def _weighed(claim: Finding, checkpoint_odds: float, tree_odds: float) -> Finding | None:
    """Returns a claim with its confidence, or None if the two models together reject it."""
    premise, hypothesis = claim.trees
    is_reordered = len(premise.tokens) - len(hypothesis.tokens) < _FEW_WORDS
    odds = np.clip(checkpoint_odds, -_MOST_TRUST, _MOST_TRUST) + tree_odds
    odds += _REORDERED_PRIOR * is_reordered
    confidence = 1 / (1 + np.exp(-odds if claim.entails else odds))
    return claim._replace(confidence=float(confidence)) if confidence > 0.5 else None


def same_word_findings(
    pairs: Sequence[Parsed], is_entailed: Sequence[bool], checkpoint_odds: Sequence[float]
) -> list[Finding | None]:
    """Returns for each pair the finding that goes against the checkpoint's answer, or None."""
    claims = [_claim(pair.trees, answer) for pair, answer in zip(pairs, is_entailed, strict=True)]
    if not (disputed := [pair.parses for pair, claim in zip(pairs, claims, strict=True) if claim]):
        return claims
    tree_odds = iter(bundled_tree_model().log_odds(disputed))
    both = zip(claims, checkpoint_odds, strict=True)
    return [claim and _weighed(claim, odds, next(tree_odds)) for claim, odds in both]
