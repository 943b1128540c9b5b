"""What nli-jax's training steps and predictions would do on an H100. None of them runs."""

import json
import re

import pytest

from benchmarks.accelerator import __main__ as accelerator
from benchmarks.accelerator.compiled import compile_row
from benchmarks.accelerator.plan import COMPILED_ROWS

pytestmark = pytest.mark.usefixtures("h100")


def program(name, gpus=1, **changes):
    return compile_row(COMPILED_ROWS[name]._replace(**changes), "h100", gpus)


def assert_busy_tensor_cores(counts):
    assert counts["host_waits"] == 0 and counts["float32_share"] < 0.01


def test_the_command_writes_the_counts_of_da(tmp_path, capsys):
    accelerator.main(["--card=h100", "--only=da_sa,predict_da_sa", f"--output={tmp_path / 'o'}"])
    step, prediction = json.loads((tmp_path / "o").read_text())["compiled"].values()
    assert 50 < step["kernels"] <= 120 and step["steps_per_call"] > 1
    for counts in (step, prediction):
        assert_busy_tensor_cores(counts)
        assert counts["bytes_moved"] > counts["memory_bytes"] > 0
    assert "Nothing was timed" in capsys.readouterr().out


def test_seeds_and_steps_that_share_a_dispatch_never_wait():
    counts = program("deiste", seeds=2).counts()
    assert counts["steps_per_call"] > 1
    assert_busy_tensor_cores(counts)


def test_esim_launches_few_kernels_for_a_token():
    counts = program("esim_sa").counts()
    assert_busy_tensor_cores(counts)
    assert counts["kernels"] <= 220 + 12 * counts["shape"][1]


def test_deberta_sums_its_gradients_during_its_matmuls():
    compiled = program("deberta", gpus=8)
    assert_busy_tensor_cores(compiled.counts())
    during_sums = re.findall(
        r" all-reduce-start\((.*?) all-reduce-done\(", compiled.compiled.as_text(), re.S
    )
    assert max(part.count('custom_call_target="__cublas') for part in during_sums) >= 4


def test_modernbert_trains_on_its_longest_pair_in_ten_gigabytes():
    counts = program("modernbert_8192").counts()
    assert counts["shape"] == (1, 8192) and counts["memory_bytes"] < 10e9
    assert_busy_tensor_cores(counts)


def test_the_fused_kernel_halves_the_bytes_of_a_long_prediction(tokamax, monkeypatch):
    fused = program("predict_bert_sa", length=512).counts()
    monkeypatch.setenv("NLI_JAX_NO_FUSED_ATTENTION", "1")
    plain = program("predict_bert_sa", length=512).counts()
    assert fused["bytes_moved"] < plain["bytes_moved"] / 2
    assert_busy_tensor_cores(plain)
