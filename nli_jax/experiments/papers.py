"""The papers' tables: which runs reproduce each, and the accuracies that they print."""

from typing import NamedTuple


class TableRow(NamedTuple):
    config: str
    data: str
    evaluate: tuple[str, ...] = ()


def _rows(configs: str, data: str, *evaluate: str) -> list[TableRow]:
    return [TableRow(config, name, evaluate) for name in data.split() for config in configs.split()]


_PANG_DATA = "scitail snli mnli"
_YIN_BASELINES = "majority hypothesis_only premise_only da esim"
TABLES = {
    "pang1": _rows("da da_lf da_sa esim esim_lf esim_sa bert bert_lf mtdnn mtdnn_lf", _PANG_DATA),
    "pang2": _rows("da_lf da_lf_noise da_sa da_sa_noise", _PANG_DATA),
    "pang3": _rows("da da_lf_noise da_sa_noise", _PANG_DATA),
    "pang4": _rows("da da_lf da_lf_noise da_sa da_sa_noise", _PANG_DATA),
    "pang5": _rows("da da_sa esim esim_sa bert bert_lf", "scitail", "hans")
    + _rows("mtdnn mtdnn_lf", "mnli", "hans"),
    "yin2": _rows(
        f"{_YIN_BASELINES} deiste deiste_no_dynamic deiste_no_representation deiste_no_position",
        "scitail",
    ),
    "yin3": _rows(f"{_YIN_BASELINES} deiste", "snli"),
    "yin5": _rows("deiste", "scitail snli", "rte5:dev", "rte5"),
}


def paper_settings(config: str, data: str) -> dict[str, str]:
    """The configs hold the settings for SciTail; this is what the authors changed elsewhere."""
    return {"optimizer.warmup": "0.1"} if config == "mtdnn_lf" and data != "scitail" else {}
