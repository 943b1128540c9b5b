"""Several steps in one dispatch, or several seeds in one step, train as single ones do."""

import json

import jax
import numpy as np
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.training.run import train_together
from nli_jax.training.workdir.checkpoints import Checkpoints
from parser_port.io import weights
from tests import samples
from tests.stepping import before_each_dispatch, make_loss_nan


@pytest.fixture(scope="module")
def eventful(assets, tmp_path_factory):
    """Two shapes, dropout, a schedule, averaging, a falling rate and an early stop."""
    rows = samples.rows(30, 0)
    for row in rows[::3]:
        row["premise"] += " . The big hen sees no fox"
    train = samples.write_rows(tmp_path_factory.mktemp("data") / "train.jsonl", rows)

    def config(name="da", **changes):
        made = samples.tiny_config(name, assets, data__train=str(train), **changes)
        made.train.update(epochs=12, patience=3, log_every=3, eval_every=7, average_decay=0.5)
        made.optimizer.update(learning_rate=0.01, schedule="linear", warmup=0.1, plateau_factor=0.9)
        return made

    return config


@pytest.fixture(scope="module")
def alone(eventful, tmp_path_factory):
    """The workdirs of three seeds, each trained alone and a step at a time."""
    workdirs = [tmp_path_factory.mktemp("alone") for _ in range(3)]
    steps = {
        nli_jax.train_and_evaluate(eventful(seed=seed, train__steps_per_call=1), workdir)["steps"]
        for seed, workdir in enumerate(workdirs)
    }
    assert len(steps) > 1 and min(steps) < 48, "the seeds should stop early, at different steps"
    return workdirs


def assert_same_run(workdir, other):
    found, wanted = (samples.read_rows((w / "metrics.jsonl").read_text()) for w in (workdir, other))
    for row, expected in zip(found, wanted, strict=True):
        assert row == pytest.approx(expected, abs=1e-4)
    found, wanted = (json.loads((w / "results.json").read_text()) for w in (workdir, other))
    for name in ("steps", "best_step", "test"):
        assert found[name] == pytest.approx(wanted[name], abs=1e-4)
    found, wanted = (weights.read_arrays(w / "model/weights.safetensors") for w in (workdir, other))
    for name, expected in wanted.items():
        np.testing.assert_allclose(found[name], expected, atol=1e-3, err_msg=name)
    found, wanted = ({path.name for path in w.glob("checkpoints/*")} for w in (workdir, other))
    assert max(map(int, found)) == max(map(int, wanted))


def test_steps_in_one_dispatch_log_evaluate_and_stop_alike(eventful, alone, tmp_path, monkeypatch):
    starts = []
    before_each_dispatch(monkeypatch, starts.append)
    nli_jax.train_and_evaluate(eventful(train__steps_per_call=5), tmp_path)
    assert starts[:5] == [0, 5, 7, 12, 14]
    assert_same_run(tmp_path, alone[0])


def test_a_run_resumes_with_another_steps_per_call(eventful, alone, tmp_path):
    nli_jax.train_and_evaluate(eventful(train__steps_per_call=5, train__max_steps=14), tmp_path)
    nli_jax.train_and_evaluate(eventful(train__steps_per_call=1), tmp_path)
    assert_same_run(tmp_path, alone[0])


def test_seeds_that_share_a_step_resume_from_different_steps(eventful, alone, tmp_path):
    nli_jax.train_and_evaluate(eventful(seed=1, train__max_steps=7), tmp_path / "1")
    train_together([(eventful(seed=seed), tmp_path / str(seed)) for seed in range(3)])
    for seed in range(3):
        assert_same_run(tmp_path / str(seed), alone[seed])


@pytest.mark.parametrize("as_scalars", [False, True])
def test_checkpoints_of_seeds_that_shared_a_step_resume(
    as_scalars, eventful, alone, tmp_path, monkeypatch
):
    """Checkpoint format 2 may hold their counts as scalars, and not as arrays."""
    save = Checkpoints.save
    with monkeypatch.context() as patched:
        if as_scalars:
            patched.setattr(
                Checkpoints,
                "save",
                lambda self, state, progress: save(
                    self, jax.tree.map(lambda a: a[()], state), progress
                ),
            )
        train_together(
            [(eventful(seed=n, train__max_steps=7), tmp_path / str(n)) for n in range(3)]
        )
    train_together([(eventful(seed=n), tmp_path / str(n)) for n in range(3)])
    for seed in range(3):
        assert_same_run(tmp_path / str(seed), alone[seed])


def test_a_seed_that_diverges_leaves_the_others_alone(eventful, alone, tmp_path, monkeypatch):
    make_loss_nan(monkeypatch, seed=0, step=9)
    error, *_ = train_together([(eventful(seed=n), tmp_path / str(n)) for n in range(3)])
    assert isinstance(error, InputError) and "at step 10" in str(error)
    for seed in (1, 2):
        assert_same_run(tmp_path / str(seed), alone[seed])


@pytest.mark.parametrize("name", ["esim_lf", "deiste_sa", "bert_sa"])
def test_a_second_seed_does_not_change_any_familys_dropout(name, eventful, tmp_path):
    configs = [eventful(name, seed=seed, train__max_steps=4, data__test="") for seed in (0, 1)]
    train_together([(config, tmp_path / str(config.seed)) for config in configs])
    nli_jax.train_and_evaluate(configs[1], tmp_path / "alone")
    found, wanted = ((tmp_path / w / "metrics.jsonl").read_text() for w in ("1", "alone"))
    for row, expected in zip(samples.read_rows(found), samples.read_rows(wanted), strict=True):
        assert row == pytest.approx(expected, abs=1e-4)


def test_fixed_length_dispatches_end_alike_and_resume_exactly(
    eventful, alone, tmp_path, monkeypatch
):
    monkeypatch.setenv("NLI_JAX_TUNING", "accelerator")
    nli_jax.train_and_evaluate(eventful(train__steps_per_call=3), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", alone[0])
    for steps in (7, 14, 0):
        config = eventful(train__steps_per_call=3, train__max_steps=steps)
        last = nli_jax.train_and_evaluate(config, tmp_path / "parts")["steps"]
    whole, parts = (tmp_path / name / "checkpoints" / str(last) for name in ("whole", "parts"))
    assert samples.checkpoint_bits(parts) == samples.checkpoint_bits(whole)
