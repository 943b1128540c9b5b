import hashlib
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import nli_jax
from nli_jax.evaluation.packed import unpack
from nli_jax.experiments.papers import TABLES
from nli_jax.experiments.records import read_record
from nli_jax.experiments.sweep import processes, search
from nli_jax.experiments.sweep.plan import Run
from nli_jax.runtime.locations import portable
from tests import samples


@pytest.fixture
def sweep(command, tmp_path, monkeypatch):
    trainer = (sys.executable, str(samples.ROOT / "tests" / "scripted_trainer.py"))
    monkeypatch.setattr(processes, "_PROGRAM", trainer)
    folders = (f"--runs={tmp_path / 'runs'}", f"--record={tmp_path / 'records'}")
    return lambda *arguments: command("sweep", *folders, *arguments)


def commands(folder):
    return (folder / "runs" / "calls").read_text().splitlines()


def saved_records(folder):
    found = [json.loads(path.read_text()) for path in folder.glob("records/*.json")]
    return sorted(found, key=lambda record: record["seed"])


def planned(outcome):
    lines = [shlex.split(line, comments=True)[2:-1] for line in outcome.out.splitlines()]
    return [dict(word.split("=", 1) for word in line) for line in lines]


def test_a_dry_run_lists_every_combination_and_writes_nothing(sweep, tmp_path):
    grid = "--grid=model.attend_sizes=[8,4],6"
    arguments = ("--configs=da,bert", "--seeds=1,2", grid, "--config.encoder=mine", "--dry-run")
    runs = planned(sweep(*arguments))
    assert [tuple(run.values()) for run in runs] == [
        (*setting, seed)
        for seed in "12"
        for setting in (("da", "[8,4]"), ("da", "6"), ("bert", "mine"))
    ]
    assert not list(tmp_path.iterdir())


def test_tables_have_the_papers_rows(sweep):
    counts = {
        t: len(planned(sweep(f"--table={t}", "--dry-run", "--mtdnn_encoder=e"))) for t in TABLES
    }
    assert list(counts.values()) == [30, 12, 9, 15, 8, 12, 7, 2]
    without = sweep("--table=pang1", "--data=snli", "--dry-run")
    assert len(planned(without)) == 8 and "--mtdnn_encoder" in without.err
    arguments = (
        "--configs=bert,mtdnn_lf",
        "--data=mnli",
        "--config.encoder=b",
        "--mtdnn_encoder=m",
    )
    bert, mtdnn = planned(sweep("--table=pang1", *arguments, "--dry-run"))
    assert (bert["--config.encoder"], mtdnn["--config.encoder"]) == ("b", "m")
    assert mtdnn["--config.optimizer.warmup"] == "0.1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give --configs"),
        ("--configs=da,bert --config.sead=1", "Did you mean seed"),
        ("--configs=da --seeds=0,x", "whole number"),
        ("--configs=da --seeds=0,x --search", "whole number"),
        ("--configs=da --grid=seed", "FIELD=A,B"),
        ("--configs=da --seeds=1 --config.seed=2", "set twice"),
        ("--configs=da,deiste --search", "DA and ESIM only"),
        ("--table=yin3 --data=scitail", "no row for scitail"),
        ("--table=pang1 --configs=mtdnn", "--mtdnn_encoder"),
        ("--configs=da --jobs=0", "from 1"),
    ],
)
def test_a_mistake_is_refused_before_any_run(sweep, tmp_path, arguments, message):
    outcome = sweep(*arguments.split())
    assert outcome.status and message in outcome.err
    assert not list(tmp_path.iterdir())


def test_it_carries_on_past_a_failure_and_repeats_only_that(sweep, tmp_path):
    arguments = ("--configs=da", "--seeds=13,1", "--config.vectors=/far/away/v.txt", "--commit=abc")
    outcome = sweep(*arguments, "--note=busy")
    assert outcome.status == 1 and "unlucky" in outcome.err
    assert "unlucky" in (tmp_path / outcome.err.split()[-1]).read_text()
    (record,) = saved_records(tmp_path)
    assert (record["seed"], record["commit"], record["note"]) == (1, "abc", "busy")
    assert record["settings"] == {"vectors": "v.txt"} and "/far" not in json.dumps(record)
    assert record["hardware"].endswith("on 1 x abacus") and record["peak_memory_gb"] > 0

    shutil.rmtree(tmp_path / "records")  # The workdir alone shows that a run is finished,
    assert sweep(*arguments).status == 1
    assert saved_records(tmp_path) == [record]
    shutil.rmtree(tmp_path / "runs" / record["workdir"])  # and so does the record alone.
    assert sweep(*arguments).out == outcome.out
    assert ["seed=13" in call for call in commands(tmp_path)] == [True, False, True, True]


def test_an_edited_config_runs_again_and_is_a_separate_row(sweep, command, tmp_path):
    for rate in (0.25, 0.5):
        (tmp_path / "mine.py").write_text(
            "from nli_jax.config import extend\n"
            f"def get_config(): return extend('da', optimizer={{'learning_rate': {rate}}})"
        )
        for _ in range(2):
            sweep(f"--configs={tmp_path / 'mine.py'}", "--seeds=0,1")
    assert sorted(r["dev"]["accuracy"] for r in saved_records(tmp_path)) == [0.25, 0.25, 0.5, 0.5]
    assert len(commands(tmp_path)) == 4
    for source in ("records", "runs"):
        report = command("report", tmp_path / source).out
        assert "| optimizer.learning_rate=0.25 | 2 | 25.0 ± 0.0 |" in report
        assert "| optimizer.learning_rate=0.5 | 2 | 50.0 ± 0.0 |" in report


def test_a_record_from_before_a_default_changed_is_neither_reused_nor_replaced(sweep, tmp_path):
    sweep("--configs=deiste")
    (path,) = tmp_path.glob("records/*.json")
    earlier = json.loads(path.read_text())
    del earlier["all_settings"]
    path.write_text(json.dumps(earlier))
    shutil.rmtree(tmp_path / "runs")
    sweep("--configs=deiste")
    assert len(commands(tmp_path)) == 1 and len(saved_records(tmp_path)) == 2
    assert json.loads(path.read_text()) == earlier
    assert read_record(path)["command"].endswith(" --config.data.vector_norm=0.0")


def test_evaluation_sets_are_scored_once_and_without_training_again(sweep, tmp_path):
    sweep("--configs=da")
    assert sweep("--configs=da", "--evaluate=rte5:dev,absent").status == 1
    assert saved_records(tmp_path)[0]["evaluations"] == {
        "rte5:dev": {"accuracy": 0.25, "count": 4, "predictions": ""}
    }
    assert sweep("--configs=da", "--evaluate=rte5:dev").status == 0
    assert [call.split()[0] for call in commands(tmp_path)] == [
        "--config=da",
        "evaluate",
        "evaluate",
    ]


def test_a_workdir_with_outcomes_is_migrated_and_not_scored_again(sweep, tmp_path):
    sweep("--configs=da", "--evaluate=rte5")
    old = json.loads((samples.ROOT / "results/ngram-44136f-seed0.json").read_text())
    (path,) = tmp_path.glob("runs/*/evaluations/rte5.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | old["evaluations"]["rte5"]))
    shutil.rmtree(tmp_path / "records")
    assert sweep("--configs=da", "--evaluate=rte5").status == 0 and evaluation_count(tmp_path) == 1
    scores = saved_records(tmp_path)[0]["evaluations"]["rte5"]
    assert "outcomes" not in scores
    assert unpack(scores, scores["labels"]).right.mean() == scores["accuracy"]


def test_jobs_run_at_the_same_time(sweep):
    assert sweep("--configs=da", "--seeds=20,21", "--jobs=2").status == 0


def test_a_signal_reaches_the_run_and_the_sweep_resumes(sweep, tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    outcome = sweep("--configs=da", "--seeds=15,1", "--commit=old")
    assert outcome.status == 130 and "failed" not in outcome.err
    assert len(list(tmp_path.glob("runs/*/stopped"))) == len(commands(tmp_path)) == 1
    assert signal.getsignal(signal.SIGTERM) == before
    assert sweep("--configs=da", "--seeds=15,1", "--commit=new").status == 0
    assert [record["commit"] for record in saved_records(tmp_path)] == ["new", "old, then new"]


def test_the_search_chooses_on_dev_and_repeats_the_choice_for_each_seed(sweep, command, tmp_path):
    outcome = sweep("--configs=esim", "--search=3", "--search_seed=3", "--seeds=0,1")
    trials = [json.loads(line) for line in outcome.out.splitlines()][:3]
    best = max(trials, key=lambda trial: trial["dev"])
    assert best is trials[1] and not any("test" in trial for trial in trials)
    assert [record["settings"] for record in saved_records(tmp_path)] == [best["settings"]] * 2
    assert saved_records(tmp_path)[1]["search"] == {"trials": 3, "seed": 3}
    assert len(commands(tmp_path)) == 4
    assert command("report", tmp_path / "runs").out == command("report", tmp_path / "records").out


def test_the_search_draws_from_the_appendix_ranges():
    run = Run("da_sa", {"model.compare_dropout": "0.1"})
    drawn = [trial.overrides for trial in search.trials(run, 500, seed=0)]
    assert [trial.overrides for trial in search.trials(run, 0, seed=0)] == drawn[:30]
    assert search.trials(run, 1, seed=1)[0].overrides != drawn[0]

    def quartiles(field):
        return np.quantile([float(d[field].split(",")[0]) for d in drawn], [0, 0.5, 1])

    assert np.log10(quartiles("optimizer.learning_rate")) == pytest.approx([-4, -3, -2], abs=0.15)
    assert quartiles("model.attend_dropout") == pytest.approx([0.2, 0.45, 0.7], abs=0.04)
    assert quartiles("model.attend_sizes") == pytest.approx([100, 200, 300], abs=15)
    assert quartiles("model.aggregate_sizes") == pytest.approx([100, 250, 400], abs=20)
    assert set(quartiles("model.compare_dropout")) == {0.1}


def test_paths_lose_their_machine():
    assert portable("/hub/models--google-bert--bert-base/snapshots/86b5") == "google-bert/bert-base"
    assert portable("/runs/multitask/model") == "multitask"
    assert portable("org/name") == "org/name"


def test_a_real_sweep_leaves_the_devices_to_its_runs(assets, tmp_path):
    script = (
        "from nli_jax.cli import main; main(); import jax._src.xla_bridge as bridge;"
        "assert not bridge.backends_are_initialized()"
    )
    arguments = [
        "sweep",
        "--configs=majority",
        f"--runs={tmp_path}",
        f"--record={tmp_path}/records",
    ]
    arguments += [f"--config.data.train={assets}/train.jsonl", f"--evaluate={assets}/test.jsonl"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=samples.ROOT, check=True)
    (record,) = saved_records(tmp_path)
    assert (record["data"], record["train_count"]) == ("train.jsonl", 26)
    assert len(record["dev"]["gold"]) == 4 and record["evaluations"]["test.jsonl"]["count"] == 37
    scores = record["evaluations"]["test.jsonl"]
    assert unpack(scores, scores["labels"]).right.mean() == scores["accuracy"]


def test_together_gives_each_seed_a_workdir_and_record(command, assets, tmp_path):
    config = samples.tiny_config("da", assets)
    arguments = ["sweep", f"--configs={samples.write_config(tmp_path / 'mine.py', config)}"]
    arguments += ["--seeds=0,1", f"--runs={tmp_path}/runs", f"--record={tmp_path}/records"]
    outcome = command(*arguments, "--together")
    assert outcome.status == 0, outcome.err
    assert sum("Training on" in log.read_text() for log in tmp_path.glob("runs/*/sweep.log")) == 1
    assert [(record["seed"], record["jobs"]) for record in saved_records(tmp_path)] == [
        (0, 2),
        (1, 2),
    ]
    config.seed = 1
    alone = nli_jax.train_and_evaluate(config, tmp_path / "alone")
    assert saved_records(tmp_path)[1]["test"]["loss"] == pytest.approx(
        alone["test"]["loss"], abs=1e-4
    )
    assert command(*arguments).out == outcome.out


def test_together_shares_only_a_rows_unfinished_seeds(sweep, tmp_path):
    sweep("--configs=da", "--seeds=1")
    outcome = sweep("--configs=da,esim", "--seeds=1,13,2", "--together")
    assert outcome.status == 1 and "2 run(s) failed" in outcome.err
    assert [re.findall(r"--seed_in (\d+)", call) for call in commands(tmp_path)] == [
        [],
        ["13", "2"],
        ["1", "13", "2"],
    ]
    assert [record["seed"] for record in saved_records(tmp_path)] == [1, 1, 2, 2]


def test_jobs_cannot_share_a_tpu(sweep, tmp_path, monkeypatch):
    (tmp_path / "libtpu.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    assert "--together" in sweep("--configs=da", "--jobs=2", "--dry-run").err
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert sweep("--configs=da", "--jobs=2", "--dry-run").status == 0


def evaluation_count(folder):
    return sum(call.startswith("evaluate") for call in commands(folder))


def test_a_score_is_kept_only_while_its_model_and_data_stay(sweep, command, tmp_path):
    data = tmp_path / "mine.csv"
    data.write_text("first")
    for _ in range(2):
        sweep("--configs=da", f"--evaluate={data}")
    assert evaluation_count(tmp_path) == 1
    data.write_text("second")
    sweep("--configs=da", f"--evaluate={data}")
    assert evaluation_count(tmp_path) == 2

    (results,) = tmp_path.glob("runs/*/results.json")
    results.write_text(json.dumps(json.loads(results.read_text()) | {"steps": 99}))
    (results.parent / "model/weights.safetensors").write_text("trained further")
    assert "mine.csv" not in command("report", results.parent).out
    sweep("--configs=da", f"--evaluate={data}")
    assert evaluation_count(tmp_path) == 3
    assert "mine.csv" in command("report", results.parent).out


def test_files_of_one_name_are_both_scored(sweep, tmp_path):
    sweep("--configs=da", f"--evaluate={tmp_path}/a/test.csv,{tmp_path}/b/test.csv")
    assert list(saved_records(tmp_path)[0]["evaluations"]) == ["a/test.csv", "b/test.csv"]


def test_a_finished_run_goes_back_to_training_when_its_data_changes(sweep, tmp_path):
    (tmp_path / "test").write_text("first")
    arguments = ["--configs=da", f"--config.data.test={tmp_path / 'test'}"]
    sweep(*arguments)
    (record,) = tmp_path.glob("records/*.json")
    for path in (record, *tmp_path.glob("runs/*/results.json")):
        digests = {"data_digests": {"test": hashlib.sha256(b"first").hexdigest()[:16]}}
        path.write_text(json.dumps(json.loads(path.read_text()) | digests))
    sweep(*arguments)
    assert len(commands(tmp_path)) == 1
    (tmp_path / "test").write_text("second")
    sweep(*arguments)
    assert len(commands(tmp_path)) == 2
