import gzip
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import run
from benchmarks.harness import timing, workers
from benchmarks.harness.ceiling import Ceiling
from benchmarks.speed import report, scale
from benchmarks.speed.sampling import representatives
from benchmarks.speed.workload import Workload
from parser_port.errors import InputError
from tests import samples


@pytest.fixture
def workload_file(assets, tmp_path, monkeypatch):
    """Saved from a small stand-in for SciTail."""
    folder = tmp_path / "data" / "SciTailV1.1" / "tsv_format"
    folder.mkdir(parents=True)
    lines = [
        f"{row['premise']}\t{row['hypothesis']}\t{row['label']}\n" for row in samples.rows(70, 0)
    ]
    for split in ("train", "dev"):
        (folder / f"scitail_1.0_{split}.tsv").write_text("".join(lines))
    monkeypatch.setenv("NLI_JAX_DATA", str(tmp_path / "data"))
    path = tmp_path / "workload"
    run.main([f"--save-workload={path}", f"--encoder={assets / 'bert'}"])
    monkeypatch.delenv("NLI_JAX_DATA")
    return path


def test_a_saved_workload_has_the_texts_tokens_and_labels(workload_file):
    workload, rows = Workload.load(workload_file), samples.rows(70, 0)
    assert workload.dev == [(row["premise"], row["hypothesis"]) for row in rows]
    assert [(pair.hypothesis.tokens, pair.label) for pair in workload.train] == [
        (tuple(row["hypothesis"].split()), row["label"]) for row in rows
    ]


def test_a_row_runs_from_a_saved_workload(torch, workload_file, tmp_path, capsys):
    output = tmp_path / "out.json"
    run.main(["--quick", "--only=step_da", f"--workload={workload_file}", f"--output={output}"])
    results = json.loads(output.read_text())
    ours, peer = (results["rows"]["step_da"][side] for side in ("ours", "torch"))
    assert results["ratios"] == {"step_da": peer["median_seconds"] / ours["median_seconds"]}
    assert ours["compile_seconds"] > ours["median_seconds"]
    assert f"{results['ratios']['step_da']:.2f}x" in capsys.readouterr().out


def test_the_parser_is_timed_in_tokens_a_second(workload_file, tmp_path):
    output = tmp_path / "out.json"
    run.main(
        [
            "--quick",
            "--only=parse",
            "--no-peers",
            f"--workload={workload_file}",
            f"--output={output}",
        ]
    )
    ours = json.loads(output.read_text())["rows"]["parse"]["ours"]
    tokens = sum(len(text.split()) for text in {row["premise"] for row in samples.rows(70, 0)})
    assert ours["tokens_per_second"] * ours["median_seconds"] == pytest.approx(tokens)


def test_missing_scitail_is_named_and_not_downloaded(tmp_path):
    with pytest.raises(SystemExit, match=r"SciTailV1\.1\.zip.*NLI_JAX_DATA"):
        run.main([f"--save-workload={tmp_path / 'workload'}"])


@pytest.mark.parametrize(
    "content",
    [b"", b"text", gzip.compress(b"[]"), gzip.compress(b"{}")[:-9]],
    ids=["empty", "text", "list", "cut"],  # Not the bytes, since gzip writes the time into them.
)
def test_a_damaged_workload_is_bad_input(content, tmp_path):
    (tmp_path / "workload").write_bytes(content)
    with pytest.raises(InputError, match="--save-workload"):
        Workload.load(tmp_path / "workload")


@pytest.mark.parametrize("seed", range(5))
def test_a_sample_has_about_the_mean_size_of_a_skewed_epoch(seed):
    sizes = np.random.default_rng(seed).lognormal(7, 0.5, 400).astype(int)
    for count in (1, 2, 4):
        sample = representatives(sizes, count)
        assert len(set(sample)) == count
        assert sizes[sample].mean() == pytest.approx(sizes.mean(), rel=0.02)


def test_timing_separates_compilation_from_steps(monkeypatch):
    clock = [0.0]

    def run(passes):
        clock[0] += 0.03 * passes + (0 if clock[0] else 4)

    task = timing.Task(run, units=2)
    with monkeypatch.context() as patch:
        patch.setattr(timing.time, "perf_counter", lambda: clock[0])
        task.warm_up()
        for _ in range(3):
            task.round()
    assert task.summary()["round_seconds"] == pytest.approx([0.015] * 3)
    assert task.summary()["compile_seconds"] == pytest.approx(4)


def test_the_sides_take_turns():
    turns = []
    sides = [
        SimpleNamespace(call=lambda _, name=name: turns.append(name), wait=lambda _: None)
        for name in "ab"
    ]
    workers.alternate(sides, rounds=3, seconds=math.inf)
    assert "".join(turns) == "ababab"


def test_a_slow_moment_does_not_lower_the_ceiling():
    ceiling = Ceiling("float32")
    ceiling.task.rounds = [3.0, 2.0, 9.0]
    assert ceiling.flops_per_second == 2048**3


def test_a_run_counts_every_shape_and_the_cache_against_the_faster_peer():
    ours = {"median_seconds": 1, "compile_seconds": 20, "timed_shapes": 2, "run_shapes": 5}
    sides = {
        "ours": ours | {"run_steps": 100},
        "torch": {"median_seconds": 6, "compile_seconds": 0},
        "torch.compile": {"median_seconds": 4, "compile_seconds": 300},
    }
    fill = {"ours": {"seconds": 50, "projected": False}}
    summary = report.summarise({"run_da_sa": sides, "cache_fill": fill})
    assert summary["ratios"] == {"run_da_sa": 600 / (100 + 50 + 50)}
    assert "projected" in report.as_text(summary)

    failed = report.summarise({"run_da_sa": sides, "cache_fill": {"ours": {"error": "no room"}}})
    assert not failed["ratios"]
    assert "no room" in report.as_text(failed)


def test_made_up_pairs_have_snlis_lengths_and_recur_only_within_a_shard(monkeypatch):
    monkeypatch.setattr(scale, "SHARD_PAIRS", 600)
    rows = list(scale._rows(1800, recurring=True))
    for role, mean in (("premise", 14.1), ("hypothesis", 8.3)):
        assert np.mean([len(r[role].split()) for r in rows[:600]]) == pytest.approx(mean, rel=0.1)
    texts = [row["hypothesis"] for row in rows]
    second, third = ({tuple(text.split()) for text in texts[n : n + 600]} for n in (600, 1200))
    assert len(second) == len(third) == 16 and not second & third
    assert len(set(texts[600:])) == 1200
