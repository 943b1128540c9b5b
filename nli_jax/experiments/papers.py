"""Lists the runs that reproduce each of the papers' tables, and the published accuracies."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class TableRow(NamedTuple):
    """Names the config, training data and extra evaluation sets of one row of a paper's table."""

    config: str
    data: str
    evaluate: tuple[str, ...] = ()


def _rows(configs: str, data: str, *evaluate: str) -> list[TableRow]:
    return [TableRow(config, name, evaluate) for name in data.split() for config in configs.split()]


_PANG_DATA = "scitail snli mnli"
_YIN_BASELINES = "majority hypothesis_only premise_only da esim attentive_conv"
TABLES = {
    "pang1": _rows("da da_lf da_sa esim esim_lf esim_sa bert bert_lf mtdnn mtdnn_lf", _PANG_DATA),
    "pang2": _rows("da_lf da_lf_noise da_sa da_sa_noise", _PANG_DATA),
    "pang3": _rows("da da_lf_noise da_sa_noise", _PANG_DATA),
    "pang4": _rows("da da_lf da_lf_noise da_sa da_sa_noise", _PANG_DATA),
    "pang5": _rows("da da_sa esim esim_sa bert bert_lf", "scitail", "hans")
    + _rows("mtdnn mtdnn_lf", "mnli", "hans"),
    "yin2": _rows(
        f"{_YIN_BASELINES} ngram dgem deiste "
        "deiste_no_dynamic deiste_no_representation deiste_no_position",
        "scitail",
    ),
    "yin3": _rows(f"{_YIN_BASELINES} deiste", "snli"),
    "yin5": _rows("deiste", "scitail snli", "rte5:dev", "rte5"),
}


def paper_settings(config: str, data: str) -> dict[str, str]:
    """Returns the overrides that the authors used on `data`. The configs are set for SciTail."""
    return {"optimizer.warmup": "0.1"} if config == "mtdnn_lf" and data != "scitail" else {}


_SPLITS = (
    *(("snli", "dev"), ("snli", "test"), ("scitail", "dev"), ("scitail", "test")),
    *(("mnli", "dev_matched"), ("mnli", "test_matched")),
    *(("mnli", "dev_mismatched"), ("mnli", "test_mismatched")),
)
_ACCURACY: dict[str, tuple[float | None, ...]] = {
    # Pang et al., Tables 1 and 4.
    "da": (81.7, 82.1, 78.3, 75.1, 68.6, 68.6, 69.4, 68.9),
    "da_lf": (84.9, 84.8, 79.3, 78.0, 71.6, 71.6, 72.4, 71.0),
    "da_lf_noise": (84.8, 84.2, 79.1, 75.2, 71.5, 71.2, 72.3, 71.0),
    "da_sa": (83.1, 83.2, 82.8, 78.2, 69.8, 69.4, 71.0, 69.6),
    "da_sa_noise": (75.6, 75.6, 69.9, 75.1, 63.7, 63.0, 63.7, 62.9),
    "esim": (88.9, 87.9, 80.7, 76.2, 77.6, 77.6, 77.4, 76.2),
    "esim_lf": (88.9, 87.7, 83.7, 78.0, 77.2, 77.3, 77.7, 76.1),
    "esim_sa": (88.4, 88.1, 84.9, 81.3, 76.9, 77.1, 77.5, 75.8),
    "bert": (90.5, 89.9, 94.2, 90.8, 84.3, 84.7, 84.7, 83.5),
    "bert_lf": (90.6, 90.5, 93.9, 92.8, 84.7, 84.9, 84.7, 83.3),
    "mtdnn": (91.4, 91.1, 95.7, 94.0, 84.2, 84.1, 84.7, 83.3),
    "mtdnn_lf": (91.3, 91.1, 95.1, 94.3, 84.3, 84.5, 84.6, 83.8),
    # Yin et al., Tables 2 and 3.
    "majority": (None, 34.3, 50.4, 60.4),
    "hypothesis_only": (None, 68.7, 66.9, 65.1),
    "premise_only": (None, 33.5, 72.6, 73.4),
    "ngram": (None, None, 65.0, 70.6),
    "dgem": (None, None, 79.6, 77.3),
    "attentive_conv": (None, 86.3, 79.3, 78.1),
    "deiste": (None, 84.7, 82.4, 82.1),
    "deiste_no_dynamic": (None, None, 80.2, 79.1),
    "deiste_no_representation": (None, None, 76.3, 74.9),
    "deiste_no_position": (None, None, 82.1, 81.3),
}
HANS_CELLS = [
    f"hans/{label}/{heuristic}"
    for label in ("entailment", "non-entailment")
    for heuristic in ("lexical_overlap", "subsequence", "constituent")
] + ["hans"]
# Pang et al., Table 5.
_HANS = {
    ("da", "scitail"): (93.4, 89.1, 90.3, 7.1, 9.9, 11.0, 50.1),
    ("da_sa", "scitail"): (88.3, 91.3, 81.1, 20.1, 19.2, 20.5, 53.4),
    ("esim", "scitail"): (9.6, 11.0, 14.6, 93.8, 91.1, 87.5, 51.3),
    ("esim_sa", "scitail"): (78.0, 84.1, 84.4, 29.2, 19.2, 16.8, 52.0),
    ("bert", "scitail"): (100, 100, 99.1, 0.1, 0.6, 1.3, 50.2),
    ("bert_lf", "scitail"): (98.7, 99.4, 94.2, 7.0, 7.0, 13.6, 53.2),
    ("mtdnn", "mnli"): (99.0, 100, 99.8, 53.1, 2.8, 3.8, 59.7),
    ("mtdnn_lf", "mnli"): (99.0, 99.8, 99.8, 58.3, 3.8, 5.2, 61.0),
}
# Yin et al., Table 5.
_RTE5 = {("deiste", "snli"): (47.1, 46.0), ("deiste", "scitail"): (60.5, 60.2)}


def _is_the_papers_model(settings: Mapping[str, Any], *, searched: bool) -> bool:
    """Returns whether a run with these settings is comparable with the published figure.

    Other vectors, parsers, learning rates and run lengths are comparable; another network is not.
    """
    others = ("syntax.", "data.train", "data.dev", "data.test", "data.made", "train.init_from")
    for field, value in settings.items():
        if field == "encoder":
            same = bool(re.search(r"bert-base-uncased$|mt.?dnn.?base", value))
        elif field == "syntax.parser":
            same = value != "untrained"
        elif field == "syntax.scale":
            same = value == 1
        else:
            same = searched if field.startswith("model.") else not field.startswith(others)
        if not same:
            return False
    return True


def paper_figures(
    config: str, data: str, settings: Mapping[str, Any], *, searched: bool
) -> dict[str, float]:
    """Returns the published accuracies in percent, by set, of a config trained on `data`."""
    if not _is_the_papers_model(settings, searched=searched):
        return {}
    printed = zip(_SPLITS, _ACCURACY.get(config, ()), strict=False)
    return {
        **{split: value for (name, split), value in printed if name == data and value},
        **dict(zip(HANS_CELLS, _HANS.get((config, data), ()), strict=False)),
        **dict(zip(("rte5:dev", "rte5"), _RTE5.get((config, data), ()), strict=False)),
    }
