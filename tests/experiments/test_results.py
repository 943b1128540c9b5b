"""Tests how records are built, and checks the records in results/."""

import json
import shutil

import numpy as np
import pytest

from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import read_source
from nli_jax.evaluation.packed import unpack
from nli_jax.experiments.records import describe_run, read_packed_gold, read_record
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
        predicted = [json.loads(line)["label"] for line in lines]
        assert right.tolist() == [
            label == p.label for label, p in zip(predicted, pairs, strict=True)
        ]
        texts = np.array([pair.hypothesis.text for pair in pairs])
        assert ((groups == groups[:, None]) == (texts == texts[:, None])).all()
        assert not any(text in json.dumps(record) for text in texts)
    assert str(assets) not in json.dumps(record)


@pytest.mark.parametrize("name", PACKED)
def test_recorded_scores_follow_from_recorded_predictions(name):
    for scores in packed_splits(RECORDS[name]).values():
        right, _ = unpack(scores, RECORDS[name]["labels"])
        assert (right.mean(), len(right)) == pytest.approx((scores["accuracy"], scores["count"]))


@pytest.mark.parametrize("name", [name for name in PACKED if "outcomes" in str(RECORDS[name])])
def test_recorded_outcomes_migrate_to_predictions_with_the_same_scores(name):
    for key, scores in read_record(samples.ROOT / f"results/{name}.json")["evaluations"].items():
        saved = dict(RECORDS[name]["evaluations"][key])
        assert scores["pairs_digest"] == saved.pop("outcomes")["pairs"]
        assert "outcomes" not in scores and saved.items() <= scores.items()
        right, _ = unpack(scores, scores["labels"])
        assert (right.mean(), len(right)) == pytest.approx((scores["accuracy"], scores["count"]))


@samples.needs_shared
def test_new_evaluations_have_the_digest_of_recorded_outcomes(command, monkeypatch, tmp_path):
    monkeypatch.setenv("NLI_JAX_DATA", str(samples.SHARED))
    (tmp_path / "predicted").write_text("entailment\nneutral\n" * 300)
    flags = (f"--predictions={tmp_path / 'predicted'}", "--data=rte5", "--packed", "--output=-")
    flags += ("--two_way",)  # As the SciTail model of that record was scored.
    recorded = RECORDS["ngram-44136f-seed0"]["evaluations"]["rte5"]["outcomes"]
    assert json.loads(command("evaluate", *flags).out)["pairs_digest"] == recorded["pairs"]


@pytest.mark.parametrize("classes", [["contradiction", "entailment", "neutral"], range(300)])
def test_an_evaluation_is_packed_with_any_number_of_classes(classes, command, tmp_path):
    names = [name if isinstance(name, str) else f"class {name}" for name in classes]
    gold = names * 20 if len(names) > 3 else ["entailment", "non-entailment"] * 30
    predicted = [names[n % len(names)] for n in range(0, 7 * len(gold), 7)]
    rows = [{"premise": "p", "hypothesis": f"h{n}", "label": x} for n, x in enumerate(gold)]
    data = samples.write_rows(tmp_path / "data", rows)
    file = samples.write_rows(tmp_path / "predicted", [{"label": x} for x in predicted])
    flags = (f"--predictions={file}", f"--data={data}", "--packed", "--output=-")
    scores = json.loads(command("evaluate", *flags).out)
    if "merged" in scores:
        predicted = [x if x == "entailment" else "non-entailment" for x in predicted]
    right, _ = unpack(scores, scores["labels"])
    assert right.tolist() == [a == b for a, b in zip(predicted, gold, strict=True)]
    assert 0 < right.mean() == scores["accuracy"] < 1 and "outcomes" not in scores


@samples.needs_shared
def test_recorded_gold_labels_are_those_of_the_data(monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(samples.SHARED))
    read_packed_gold.cache_clear()  # Other tests read small files under SciTail's name.
    for record in (RECORDS[name] for name in PACKED):
        data = DataSettings(record["data"])
        for split, scores in packed_splits(record).items():
            assert scores["gold"] == read_packed_gold(data, split)["gold"]


def test_the_results_page_is_current(command, tmp_path):
    page = samples.ROOT / "docs" / "results.md"
    copy = shutil.copy(page, tmp_path)
    assert command("report", samples.ROOT / "results", "--brief", f"--markdown={copy}").status == 0
    stale = (tmp_path / page.name).read_bytes() != page.read_bytes()
    assert not stale, "Run: python main.py report --brief --markdown=docs/results.md"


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
