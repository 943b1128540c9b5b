import gzip
import json

import numpy as np
import pytest

from benchmarks import run
from benchmarks.speed.trials import representatives
from benchmarks.speed.workload import Workload
from parser_port.errors import InputError
from tests import samples


@pytest.fixture(scope="module")
def workload_file(assets, tmp_path_factory):
    """Returns a workload file that was saved from a small stand-in for SciTail."""
    tmp_path = tmp_path_factory.mktemp("workload")
    folder = tmp_path / "data" / "SciTailV1.1" / "tsv_format"
    folder.mkdir(parents=True)
    lines = [
        f"{row['premise']}\t{row['hypothesis']}\t{row['label']}\n" for row in samples.rows(70, 0)
    ]
    for split in ("train", "dev"):
        (folder / f"scitail_1.0_{split}.tsv").write_text("".join(lines))
    path = tmp_path / "workload"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NLI_JAX_DATA", str(tmp_path / "data"))
        run.main([f"--save-workload={path}", f"--encoder={assets / 'bert'}"])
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
    figures, peer = (results["rows"]["step_da"][side] for side in ("ours", "torch"))
    assert results["ratios"] == {"step_da": peer["median_seconds"] / figures["median_seconds"]}
    assert figures["compile_seconds"] > figures["median_seconds"]
    assert f"{results['ratios']['step_da']:.2f}x" in capsys.readouterr().out


def test_the_parser_is_timed_in_tokens_a_second(in_process, workload_file, tmp_path):
    output = tmp_path / "out.json"
    files = [f"--workload={workload_file}", f"--output={output}"]
    run.main(["--quick", "--only=parse", "--no-peers", *files])
    figures = json.loads(output.read_text())["rows"]["parse"]["ours"]
    tokens = sum(len(text.split()) for text in {row["premise"] for row in samples.rows(70, 0)})
    assert figures["tokens_per_second"] * figures["median_seconds"] == pytest.approx(tokens)


def test_missing_scitail_is_named_and_not_downloaded(tmp_path):
    with pytest.raises(SystemExit, match=r"SciTailV1\.1\.zip.*NLI_JAX_DATA"):
        run.main([f"--save-workload={tmp_path / 'workload'}"])


@pytest.mark.parametrize(
    "content",
    [b"", b"text", gzip.compress(b"[]"), gzip.compress(b"{}")[:-9]],
    ids=[
        "empty",
        "text",
        "list",
        "truncated",
    ],  # Not the bytes, since gzip writes the time into them.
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


def printed(summary):
    conditions = {"device_kind": "cpu", "cores": 2, "dtype": "float32"}
    return "\n".join([*run.report(summary | {"conditions": conditions}), *summary["errors"]])


def test_a_run_counts_every_shape_and_the_cache_against_the_faster_peer():
    figures = {"median_seconds": 1, "compile_seconds": 20, "timed_shapes": 2, "run_shapes": 5}
    sides = {
        "ours": figures | {"run_steps": 100},
        "torch": {"median_seconds": 6, "compile_seconds": 0},
        "torch.compile": {"median_seconds": 4, "compile_seconds": 300},
    }
    fill = {"ours": {"seconds": 50, "projected": False}}
    summary = run.summarise({"run_da_sa": sides, "cache_fill": fill})
    assert summary["ratios"] == {"run_da_sa": 600 / (100 + 50 + 50)}
    assert "projected" in printed(summary)

    failed = run.summarise({"run_da_sa": sides, "cache_fill": {"ours": {"error": "disk full"}}})
    assert not failed["ratios"]
    assert "disk full" in printed(failed)
