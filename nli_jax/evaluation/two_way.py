"""Decides whether data without a contradiction is two-way, or a slice of three-way data."""

from collections.abc import Sequence

from nli_jax.data.labels import CONTRADICTION, NEUTRAL, NON_ENTAILMENT, translations
from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels
from nli_jax.evaluation.metrics import Ways
from parser_port.errors import InputError


def ways_to_score(
    classes: Sequence[str], pairs: Sequence[Pair], source: str, if_in_doubt: Ways = None
) -> Ways:
    """Returns 2 if a three-way model's contradictions count as the data's `neutral`, else None.

    They count in SciTail, whose `neutral` is any pair that is not entailed, but not in a slice of
    MNLI. If neither the set's name nor the label `entails` settles the question, `if_in_doubt`
    decides, and without `if_in_doubt` InputError is raised.
    """
    predicted, gold = (set(translations(side).values()) for side in (classes, gold_labels(pairs)))
    is_three_way_model = {NEUTRAL, CONTRADICTION} <= predicted
    if not is_three_way_model or NEUTRAL not in gold or gold & {CONTRADICTION, NON_ENTAILMENT}:
        return None
    spellings = {pair.written_label.lower() for pair in pairs}
    if source.partition(":")[0] == "scitail" or "entails" in spellings:
        return 2
    if not if_in_doubt:
        raise InputError(
            f"{source} has no contradiction, and the model predicts that class. Give --two_way if "
            "its neutral means not entailed, as in SciTail, or --three_way if it is part of "
            "three-way data (in training, data.ways=2 or 3)."
        )
    return 2 if if_in_doubt == 2 else None
