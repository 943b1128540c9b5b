"""Whatever stops a run, repeating its command ends with the same bits."""

import errno
import json
import resource
import shutil
import signal
import threading
from pathlib import Path

import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.syntax import cache
from nli_jax.training.workdir.checkpoints import Checkpoints
from nli_jax.training.workdir.recorder import Recorder
from tests.outcomes import outcome
from tests.processes import Process, tokenised_config
from tests.stepping import before_each_dispatch


def eventful(name, assets, folder):
    """Dropout, a schedule, averaging, a falling rate and early stopping all bear on the outcome."""
    config = tokenised_config(assets, folder, name, train__epochs=40, train__patience=2)
    config.train.update(log_every=3, checkpoint_every=3, average_decay=0.5)
    config.optimizer.update(learning_rate=0.02, schedule="linear", warmup=0.1, plateau_factor=0.9)
    return config


@pytest.fixture(scope="module")
def config(assets, tmp_path_factory):
    return eventful("da", assets, tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def uninterrupted(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("uninterrupted")
    nli_jax.train_and_evaluate(config, workdir)
    return workdir


def test_kills_during_the_cache_fill_a_save_and_an_export(assets, tmp_path, monkeypatch):
    config, whole = eventful("da_sa", assets, tmp_path), tmp_path / "whole"
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path / "whole_cache"))
    monkeypatch.setattr(cache, "SHARD_PAIRS", 8)  # As in `Process`. It bears on the parser's bits.
    results = nli_jax.train_and_evaluate(config, whole)
    assert results["best_step"] < results["steps"] < 160, "the run should stop early"
    for moment in (r"syntax/.*\.bin:3", "checkpoints/6$:1", "run/model/weights.safetensors:1"):
        killed = Process(config, tmp_path / "run", KILL_AT=moment)
        assert killed.wait() == -signal.SIGKILL, killed.read("err")
    Process(config, tmp_path / "run").finish()
    assert outcome(tmp_path / "run") == outcome(whole)
    assert not list((tmp_path / "run").rglob("*.partial"))


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_saves_and_exits(config, uninterrupted, tmp_path, monkeypatch, number, error):
    handler = signal.getsignal(number)
    with monkeypatch.context() as patch, pytest.raises(error):
        before_each_dispatch(patch, lambda step: step == 6 and signal.raise_signal(number))
        nli_jax.train_and_evaluate(config, tmp_path)
    assert Checkpoints(tmp_path / "checkpoints").steps() == [6, 8], "the dispatch under way ends"
    assert signal.getsignal(number) is handler
    nli_jax.train_and_evaluate(config, tmp_path)
    assert outcome(tmp_path) == outcome(uninterrupted)


def test_training_goes_on_while_a_checkpoint_is_written(config, tmp_path, monkeypatch):
    save, went_on = Checkpoints.save, threading.Event()

    def slow_save(*arguments):
        assert went_on.wait(60)
        save(*arguments)

    monkeypatch.setattr(Checkpoints, "save", slow_save)
    before_each_dispatch(monkeypatch, lambda step: step == 3 and went_on.set())
    assert nli_jax.train_and_evaluate(config, tmp_path)["steps"] > 3


def flip_a_bit(checkpoint):
    for path in checkpoint.glob("state/**/d/*"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)


def alter_progress(checkpoint):
    path = checkpoint / "progress.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"best_score": 2.0}))


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        alter_progress,
        lambda checkpoint: (checkpoint / "progress.json").write_text("{"),
        lambda checkpoint: shutil.rmtree(checkpoint / "state"),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    config, uninterrupted, tmp_path, caplog, damage
):
    workdir = shutil.copytree(uninterrupted, tmp_path / "run")
    before, newest = Checkpoints(workdir / "checkpoints").steps()
    damage(workdir / f"checkpoints/{newest}")
    left = {path.name for path in (workdir / f"checkpoints/{newest}").iterdir()}
    nli_jax.train_and_evaluate(config, workdir)
    assert f"step {newest} is damaged" in caplog.text
    assert f"using step {before}'s" in caplog.text
    assert {p.name for p in (workdir / f"checkpoints/{newest}.unreadable-1").iterdir()} == left
    assert outcome(workdir) == outcome(uninterrupted)


def test_a_transient_read_error_leaves_the_checkpoint_in_place(
    config, uninterrupted, tmp_path, monkeypatch
):
    workdir, opened = shutil.copytree(uninterrupted, tmp_path / "run"), Path.open
    steps = Checkpoints(workdir / "checkpoints").steps()

    def failing(path, *arguments, **options):
        if path.parent.name == str(steps[-1]):
            raise OSError(errno.EIO, "Input/output error")
        return opened(path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="cannot be read now"):
        patch.setattr(Path, "open", failing)
        nli_jax.train_and_evaluate(config, workdir)
    assert Checkpoints(workdir / "checkpoints").steps() == steps
    nli_jax.train_and_evaluate(config, workdir)
    assert outcome(workdir) == outcome(uninterrupted)


def test_checkpoints_that_are_all_damaged_or_too_new_are_left_alone(
    config, uninterrupted, tmp_path
):
    workdir = shutil.copytree(uninterrupted, tmp_path / "run")
    files = sorted(workdir.glob("checkpoints/*/progress.json"))
    for content, complaint in [("", "No checkpoint"), ('{"format_version": 99}', "Upgrade")]:
        for path in files:
            path.write_text(content)
        with pytest.raises(InputError, match=complaint):
            nli_jax.train_and_evaluate(config, workdir)
        assert sorted(workdir.glob("checkpoints/*/progress.json")) == files


def test_a_full_disk_loses_nothing(config, uninterrupted, tmp_path, monkeypatch):
    save, limits = Checkpoints.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def on_a_full_disk(checkpoints, state, progress):
        if progress.step == 8:  # The system itself refuses the writes.
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            save(checkpoints, state, progress)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    def save_and_wait(recorder, *arguments, start=Recorder.save):
        start(recorder, *arguments)
        recorder.wait()  # The limit is the whole process's.

    with monkeypatch.context() as patch, pytest.raises(InputError, match="could not be written"):
        patch.setattr(Checkpoints, "save", on_a_full_disk)
        patch.setattr(Recorder, "save", save_and_wait)
        nli_jax.train_and_evaluate(config, tmp_path)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["4", "6"]
    assert nli_jax.load(tmp_path).labels == ["entailment", "neutral"]
    nli_jax.train_and_evaluate(config, tmp_path)
    assert outcome(tmp_path) == outcome(uninterrupted)
