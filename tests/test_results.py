"""Records, and the ones in results/."""

import json

import numpy as np
import pytest

from nli_jax.data.splits import read_source
from nli_jax.experiments.predictions import read_answers, unpack
from nli_jax.experiments.records import describe_run
from tests import samples

RECORDS = {path.stem: json.loads(path.read_text()) for path in samples.ROOT.glob("results/*.json")}
PACKED = sorted(name for name in RECORDS if "labels" in RECORDS[name])


def packed_splits(record):
    return {name: s for name, s in record.items() if isinstance(s, dict) and "predictions" in s}


def test_a_record_packs_what_is_behind_its_scores_and_no_text(trained, assets):
    workdir = trained("da")
    record = describe_run(workdir)
    assert (record["config"], record["settings"]["train.epochs"]) == ("da", 1)
    for split in ("dev", "test"):
        pairs = list(read_source(str(assets / f"{split}.jsonl")))
        lines = (workdir / "predictions" / f"{split}.jsonl").read_text().splitlines()
        right, groups = unpack(record[split], record["labels"])
        said = [json.loads(line)["label"] for line in lines]
        assert right.tolist() == [ours == p.label for ours, p in zip(said, pairs, strict=True)]
        texts = np.array([pair.hypothesis.text for pair in pairs])
        assert ((groups == groups[:, None]) == (texts == texts[:, None])).all()
        assert not any(text in json.dumps(record) for text in texts)
    assert str(assets) not in json.dumps(record)


@pytest.mark.parametrize("name", PACKED)
def test_recorded_scores_follow_from_recorded_predictions(name):
    for scores in packed_splits(RECORDS[name]).values():
        right, _ = unpack(scores, RECORDS[name]["labels"])
        assert (right.mean(), len(right)) == pytest.approx((scores["accuracy"], scores["count"]))


@samples.needs_shared
def test_recorded_answers_are_those_of_the_data(monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(samples.SHARED))
    for record in (RECORDS[name] for name in PACKED):
        data = {"name": record["data"], "train": "", "dev": "", "test": ""}
        for split, scores in packed_splits(record).items():
            assert scores["gold"] == read_answers(data, split)["gold"]
