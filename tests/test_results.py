import json

import numpy as np
import pytest

from nli_jax.data.splits import gold_labels, read_source
from results.record import describe_run
from tests import samples

RECORDS = {path.stem: json.loads(path.read_text()) for path in samples.ROOT.glob("results/*.json")}


def unpacked_accuracy(record, split, source):
    predicted = [record["labels"][int(digit)] for digit in record[split]["predictions"]]
    gold = gold_labels(list(read_source(source)))
    return np.mean([said == truth for said, truth in zip(predicted, gold, strict=True)])


def test_a_record_packs_the_predictions_behind_its_scores(trained, assets):
    record = describe_run(trained("da"))
    for split in ("dev", "test"):
        source = str(assets / f"{split}.jsonl")
        assert unpacked_accuracy(record, split, source) == record[split]["accuracy"]


@samples.needs_shared
@pytest.mark.parametrize("name", sorted(name for name in RECORDS if "labels" in RECORDS[name]))
def test_recorded_scores_follow_from_recorded_predictions(name, monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(samples.SHARED))
    for split in ("dev", "test"):
        accuracy = unpacked_accuracy(RECORDS[name], split, f"scitail:{split}")
        assert accuracy == pytest.approx(RECORDS[name][split]["accuracy"])
