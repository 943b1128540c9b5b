"""Tests training on several devices and in several processes."""

import json
import os
import signal
import subprocess
import sys

import jax
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.runtime import hosts as distributed
from tests import samples
from tests.processes import Process, tokenised_config, two_hosts


def without_dropout(assets, folder):
    """Returns a config whose batch of 7 no device count divides, and whose dev has only 3 pairs."""
    config = tokenised_config(
        assets, folder, train__batch_size=7, train__epochs=4, optimizer__learning_rate=0.01
    )
    for block in ("attend", "compare", "aggregate"):
        config.model[f"{block}_dropout"] = 0.0
    return config


def endless(assets, folder):
    """Returns a config that trains until it is stopped, in short dispatches so it stops soon."""
    config = tokenised_config(assets, folder, "da")
    config.train.update(batch_size=7, epochs=10**5, patience=0, steps_per_call=2)
    return config


@pytest.fixture(scope="module")
def alone(assets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    results = nli_jax.train_and_evaluate(without_dropout(assets, folder), folder / "run")
    assert (results["steps"], results["dev"]["count"]) == (20, 3)
    return folder / "run"


def assert_same_run(workdir, other):
    actual, reference = (
        samples.read_rows((w / "metrics.jsonl").read_text()) for w in (workdir, other)
    )
    assert len(actual) == len(reference) == 8
    for row, expected in zip(actual, reference, strict=True):
        assert row == pytest.approx(expected, abs=1e-4)
    actual, reference = (json.loads((w / "results.json").read_text()) for w in (workdir, other))
    assert actual["test"] == pytest.approx(reference["test"], abs=1e-4)


def test_four_devices_train_and_score_as_one_does(assets, alone, tmp_path):
    Process(without_dropout(assets, tmp_path), tmp_path / "run", devices=4).finish()
    assert_same_run(tmp_path / "run", alone)


def test_two_hosts_share_the_work_and_end_as_one_device_does(assets, alone, tmp_path):
    hosts = two_hosts(without_dropout(assets, tmp_path), tmp_path / "run")
    first, second = (host.finish() for host in hosts)
    assert_same_run(tmp_path / "run", alone)
    assert [host.seen()["rows"] for host in hosts] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert [host.seen()["parsed"] for host in hosts] == [8 + 8 + 3, 8 + 6]
    caches = [{p.name: p.read_bytes() for p in tmp_path.glob(f"cache{n}/syntax/*")} for n in (0, 1)]
    assert len(caches[0]) == 5
    assert caches[0] == caches[1]
    assert json.loads(first.read("out").splitlines()[-1])["devices"] == "4 x cpu on 2 hosts"
    assert "dev accuracy" in first.read("err")
    assert "accuracy" not in second.read("out") + second.read("err")


def test_a_checkpoint_moves_from_one_device_to_two_hosts_and_back(assets, alone, tmp_path):
    config = without_dropout(assets, tmp_path)
    config.train.max_steps = 5
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    config.train.max_steps = 15
    for host in two_hosts(config, tmp_path / "run"):
        host.finish()
    config.train.max_steps = 0
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    assert_same_run(tmp_path / "run", alone)


def test_sigterm_to_one_host_stops_all_with_equal_parameters_despite_dropout(assets, tmp_path):
    config = endless(assets, tmp_path)
    config.train.update(eval_every=10**6, checkpoint_every=0, log_every=2)
    first, second = hosts = two_hosts(config, tmp_path / "run")
    metrics = tmp_path / "run/metrics.jsonl"
    first.wait_for(lambda: metrics.exists() and metrics.stat().st_size)
    with pytest.raises(InputError, match="Another run"):
        nli_jax.train_and_evaluate(config, tmp_path / "run")
    second.child.send_signal(signal.SIGTERM)
    assert [host.wait() for host in hosts] == [143, 143]
    (saved,) = (tmp_path / "run/checkpoints").iterdir()
    assert f"Saved step {saved.name}" in first.read("err")
    replicas = first.seen()["replicas"] + second.seen()["replicas"]
    assert (len(replicas), len(set(replicas))) == (4, 1)


def test_when_one_host_dies_the_other_exits(assets, tmp_path):
    config = endless(assets, tmp_path)
    first, second = two_hosts(config, tmp_path / "run", HEARTBEAT_TIMEOUT=6)
    first.wait_for((tmp_path / "run/checkpoints").exists)
    second.child.kill()
    assert (second.wait(), first.wait(60) != 0) == (-signal.SIGKILL, True)


def test_a_pod_that_jax_has_not_joined_is_refused(assets, tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(InputError, match=r"one of 4 hosts.*--distributed"):
        nli_jax.train_and_evaluate(samples.tiny_config("da", assets), tmp_path)


def test_a_single_host_command_keeps_libtpu_to_the_local_worker(command, monkeypatch):
    monkeypatch.setattr(os, "environ", {"TPU_HOST_BOUNDS": "2,2,1"})
    command("--config=quickstart", "--coordinator=127.0.0.1:1")
    assert os.environ["TPU_HOST_BOUNDS"] == "2,2,1"
    command("predict", "--model=absent")
    assert os.environ["TPU_HOST_BOUNDS"] == os.environ["TPU_PROCESS_BOUNDS"] == "1,1,1"


@pytest.mark.parametrize(("backend", "caches"), [("cpu", False), ("tpu", True)])
def test_a_cluster_keeps_its_compiled_programs_and_jaxs_time_to_shut_down(
    monkeypatch, backend, caches
):
    settings = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **given: settings.update(given))
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    distributed.join(False, "127.0.0.1:1", 2, 0)
    assert settings.get("jax_enable_compilation_cache", True) == caches
    assert settings["heartbeat_timeout_seconds"] <= 30, "a dead host must end a run within a minute"
    assert "shutdown_timeout_seconds" not in settings


def test_devices_draw_different_masks():
    subprocess.run(
        [sys.executable, "-m", "tests.on_three_devices"],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"},
        cwd=samples.ROOT,
        check=True,
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--coordinator=127.0.0.1:1"], "together"),
        (["--coordinator=127.0.0.1", "--num_processes=2", "--process_id=0"], "HOST:PORT"),
        (["--coordinator=127.0.0.1:1", "--num_processes=2", "--process_id=2"], "from 0 to below"),
    ],
)
def test_mistaken_host_flags_are_refused(command, words, complaint):
    outcome = command("--config=quickstart", *words)
    assert outcome.status == 1
    assert complaint in outcome.err
