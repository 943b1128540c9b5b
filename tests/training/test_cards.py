"""Tests dry runs for a GPU that is not present, and runs that exhaust the device's memory."""

import json

import jax
import numpy as np
import pytest
from jax.experimental import topologies

from benchmarks.accelerator.program_counts import count_program
from nli_jax.runtime import cards, devices
from nli_jax.training.dry_run import largest_fitting
from nli_jax.training.step import Step
from parser_port.nn.device_profile import current_device_profile
from tests import samples


@pytest.fixture
def run(command, assets, tmp_path):
    def run(name, *words, **changes):
        config = samples.tiny_config(name, assets, **changes)
        file = samples.write_config(tmp_path / "mine.py", config)
        return command(f"--config={file}", f"--workdir={tmp_path / 'run'}", *words)

    return run


@pytest.fixture
def programs(monkeypatch):
    """Collects the compiled programs whose memory the dry run measures."""
    seen, memory = [], devices.program_memory
    monkeypatch.setattr(devices, "program_memory", lambda p: seen.append(p) or memory(p))
    return seen


def test_a_dry_run_compiles_the_step_for_several_gpus(h100, run, programs, tmp_path):
    words = "--dry-run", "--card=h100", "--devices=8"
    plan = json.loads(run("hypothesis_only", *words, train__batch_size=32).out)
    assert (plan["devices"], plan["dtype"], plan["fits"]) == (8, "bfloat16", True)
    assert plan["largest_batch_size"] == 30 and not (tmp_path / "run").exists()
    text = programs[0].as_text()
    assert "all-reduce-start" in text and count_program(text).host_waits == 0
    needed = devices.program_memory(programs[0])
    assert plan["memory_gb_a_device"] == pytest.approx(needed / 1e9, rel=0.01)


def test_a_dry_run_says_when_nothing_fits(h100, run, monkeypatch):
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", "1e-9")
    outcome = run("majority", "--dry-run", "--card=l4", train__batch_size=1)
    plan = json.loads(outcome.out)
    assert (plan["card"], plan["fits"], plan["largest_batch_size"]) == ("NVIDIA L4", False, 0)
    assert "does not fit" in outcome.err


@pytest.mark.parametrize("seed", range(20))
def test_the_search_finds_nearly_the_largest_batch_in_few_tries(seed):
    fixed, each, start, limit = np.random.default_rng(seed).integers(1, [1100, 40, 200, 600])
    tried = []

    def memory(size):
        return fixed + each * size

    def measured(size):
        tried.append(size)
        return memory(size)

    found = largest_fitting(measured, {start: memory(start)}, 1000, max(limit, start))
    best = max((n for n in range(1, max(limit, start) + 1) if memory(n) <= 1000), default=0)
    assert found == best or (found < best and memory(found) >= 950)
    assert len(tried) <= 4


def test_without_the_plugin_it_says_what_to_install(run, monkeypatch):
    def absent(**_):
        raise NotImplementedError("topology not implemented for cuda")

    monkeypatch.setattr(topologies, "get_topology_desc", absent)
    outcome = run("da", "--dry-run", "--card=a100")
    assert outcome.status == 1 and "pip install '.[cards]'" in outcome.err
    assert "is for --dry-run" in run("da", "--card=a100").err


@pytest.mark.parametrize(
    ("card", "precision"),
    [("h100", "TF32_TF32_F32_X3"), ("a100", "TF32_TF32_F32_X3"), ("l4", "highest")],
)
def test_prediction_takes_the_tensor_cores_where_they_are_faster(h100, card, precision):
    (device,) = cards.compile_only_devices(cards.CARDS[card])
    assert current_device_profile(device=device).prediction_precision == precision


def test_a_full_device_names_a_batch_size_with_which_the_workdir_then_trains(run, monkeypatch):
    def full(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory\nwhile allocating")

    with monkeypatch.context() as patched:
        patched.setattr(Step, "compile", full)
        outcome = run("majority")
    message = outcome.err.splitlines()[-1]
    assert outcome.status == 1 and "Traceback" not in outcome.err
    assert "ran out of memory" in message and "--config.train.batch_size=4" in message
    assert run("majority", "--config.train.batch_size=4").status == 0
    assert "train.batch_size: 4 there, 8 now" in run("majority").err
