"""Records, and the ones in results/."""

import json
import shutil

import numpy as np
import pytest

from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import read_source
from nli_jax.experiments.predictions import read_packed_gold, unpack
from nli_jax.experiments.records import describe_run
from nli_jax.runtime.workdir_paths import WorkdirPaths
from tests import samples

RECORDS = {path.stem: json.loads(path.read_text()) for path in samples.ROOT.glob("results/*.json")}
PACKED = sorted(name for name in RECORDS if "labels" in RECORDS[name])


def packed_splits(record):
    return {name: s for name, s in record.items() if isinstance(s, dict) and "predictions" in s}


def test_a_record_packs_what_is_behind_its_scores_and_no_text(trained, assets):
    workdir = trained("da")
    record = describe_run(WorkdirPaths(workdir))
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
        data = DataSettings(record["data"])
        for split, scores in packed_splits(record).items():
            assert scores["gold"] == read_packed_gold(data, split)["gold"]


def test_the_results_page_is_current(command, tmp_path):
    page = samples.ROOT / "docs" / "results.md"
    copy = shutil.copy(page, tmp_path)
    assert command("report", samples.ROOT / "results", f"--markdown={copy}").status == 0
    stale = (tmp_path / page.name).read_bytes() != page.read_bytes()
    assert not stale, "Run: python main.py report --markdown=docs/results.md"


def test_a_workdir_is_reported_even_when_its_data_has_gone(trained, command, tmp_path):
    workdir = tmp_path / "moved"
    shutil.copytree(trained("da"), workdir, ignore=shutil.ignore_patterns("checkpoints"))
    config = json.loads((workdir / "config.json").read_text())
    config["data"].update(train="", dev="", test="")  # SciTail, which must not be downloaded.
    (workdir / "config.json").write_text(json.dumps(config))
    outcome = command("report", tmp_path)
    accuracy = json.loads((workdir / "results.json").read_text())["test"]["accuracy"]
    assert f"| {100 * accuracy:.1f} |\n" in outcome.out and "pair by pair" in outcome.err
    (workdir / "results.json").unlink()
    outcome = command("report", tmp_path)
    assert outcome.status == 1 and "has not finished" in outcome.err
