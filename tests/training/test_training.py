"""Tests whole runs: learning, early stopping, resuming, and what a workdir refuses."""

import json
import shutil

import numpy as np
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.data.batching import BatchOrder
from nli_jax.training.tasks.nli import NliTask
from nli_jax.training.workdir.folder import Workdir
from parser_port.io import weights
from tests import samples
from tests.stepping import before_each_dispatch, make_loss_nan


@pytest.fixture
def config(assets):
    """Returns the config of a cheap model, with four steps an epoch."""
    config = samples.tiny_config("hypothesis_only", assets)
    config.train.update(epochs=3, log_every=3, eval_every=0)
    return config


def logged(workdir, split):
    return [
        r for r in samples.read_rows((workdir / "metrics.jsonl").read_text()) if r["split"] == split
    ]


def checkpoint_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def script_dev_scores(monkeypatch, accuracies):
    """Returns the weights that each evaluation saw."""
    seen = []

    def score_dev(self, model):
        seen.append({name: array.copy() for name, array in weights.to_arrays(model).items()})
        return {"accuracy": accuracies[len(seen) - 1]}

    monkeypatch.setattr(NliTask, "score_dev", score_dev)
    return seen


def test_batches_cover_each_epoch_once_and_depend_only_on_seed_and_step():
    random = np.random.default_rng(0)
    for count, size in random.integers(1, 60, (30, 2)):
        lengths = random.choice([8, 16], (count, 2))
        order = BatchOrder(lengths, size, seed=1)
        epoch = [order[step] for step in range(order.steps_per_epoch, 2 * order.steps_per_epoch)]
        assert sorted(np.concatenate(epoch)) == list(range(count))
        assert sum(len(np.unique(lengths[batch], axis=0)) > 1 for batch in epoch) <= 3
        assert np.array_equal(BatchOrder(lengths, size, 1)[2 * len(epoch) - 1], epoch[-1])
    same = np.zeros((50, 1), int)
    assert len({tuple(BatchOrder(same, 50, seed)[step]) for seed in (0, 1) for step in (0, 1)}) == 4


def test_a_run_learns_and_fills_its_workdir(assets, tmp_path, capsys):
    config = samples.tiny_config("da_sa", assets, train__log_every=3)
    config.train.epochs, config.optimizer.learning_rate, config.train.eval_every = 30, 0.03, 50
    config.model.aggregate_dropout = 0.0
    results = nli_jax.train_and_evaluate(config, tmp_path)
    assert results == json.loads((tmp_path / "results.json").read_text())
    assert (results["steps"], results["dev"]["count"], results["test"]["count"]) == (120, 11, 37)
    assert results["test"]["accuracy"] > 0.9
    assert [row["step"] for row in logged(tmp_path, "dev")] == [50, 100, 120]
    assert checkpoint_steps(tmp_path) == [100, 120]
    assert b"dev/accuracy" in next((tmp_path / "tensorboard").iterdir()).read_bytes()
    assert "pairs/s" in capsys.readouterr().err


def test_an_interrupted_run_resumes_to_the_same_bits(assets, tmp_path, monkeypatch):
    config = samples.tiny_config("da", assets, train__epochs=3, train__log_every=3)
    config.train.checkpoint_every, config.train.steps_per_call = 5, 1
    whole = nli_jax.train_and_evaluate(config, tmp_path / "whole")
    steps = []

    def interrupt(step):
        steps.append(step)
        if len(steps) == 8:
            raise KeyboardInterrupt

    before_each_dispatch(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        nli_jax.train_and_evaluate(config, tmp_path / "resumed")
    resumed = nli_jax.train_and_evaluate(config, tmp_path / "resumed")
    assert steps == [*range(8), *range(5, 12)]
    assert resumed["test"] == whole["test"]
    for name in ("metrics.jsonl", "model/weights.safetensors"):
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()


def test_early_stopping_keeps_the_best_model(config, tmp_path, monkeypatch):
    seen = script_dev_scores(monkeypatch, [0.5, 0.4, 0.7, 0.7, 0.6, 0.9])
    config.train.epochs, config.train.patience = 9, 2
    results = nli_jax.train_and_evaluate(config, tmp_path)
    assert (results["steps"], results["best_step"]) == (20, 12)
    saved = weights.read_arrays(tmp_path / "model" / "weights.safetensors")
    assert all(np.array_equal(saved[name], array) for name, array in seen[2].items())
    assert not np.array_equal(saved["output.kernel"], seen[4]["output.kernel"])


def test_the_rate_falls_after_each_evaluation_without_gain(config, tmp_path, monkeypatch):
    seen = script_dev_scores(monkeypatch, [0.5, 0.4, 0.6])
    config.optimizer.plateau_factor, config.train.log_every = 0.0, 4
    nli_jax.train_and_evaluate(config, tmp_path)
    rates = [row["learning_rate"] for row in logged(tmp_path, "train")]
    assert rates == pytest.approx([config.optimizer.learning_rate] * 2 + [0])
    first, second, third = (arrays["output.kernel"] for arrays in seen)
    assert not np.array_equal(first, second)
    assert np.array_equal(second, third)


def test_a_finished_run_is_not_scored_again_but_goes_on_under_a_higher_limit(
    trained, assets, tmp_path, monkeypatch
):
    workdir = shutil.copytree(trained("da_sa"), tmp_path / "run")
    config = samples.tiny_config("da_sa", assets)
    with monkeypatch.context() as patch:
        patch.delattr(NliTask, "final_results")
        assert nli_jax.train_and_evaluate(config, workdir)["steps"] == 4
    config.train.epochs, config.train.max_steps = 2, 6
    assert nli_jax.train_and_evaluate(config, workdir)["steps"] == 6


@pytest.mark.parametrize(("saving", "kept"), [(1, [4, 5]), (0, [4])])
def test_a_loss_that_is_not_finite_stops_the_run(config, tmp_path, monkeypatch, saving, kept):
    config.train.checkpoint_every = saving
    with monkeypatch.context() as patch:
        make_loss_nan(patch, seed=0, step=5)
        with pytest.raises(InputError, match=rf"not finite \(nan\) at step 6.*of step {kept[-1]}"):
            nli_jax.train_and_evaluate(config, tmp_path)
    assert checkpoint_steps(tmp_path) == kept
    assert not (tmp_path / "results.json").exists()
    assert nli_jax.train_and_evaluate(config, tmp_path)["steps"] == 12


def test_another_config_is_refused_with_the_difference(trained, assets):
    config = samples.tiny_config("da_sa", assets, seed=5, train__epochs=9)
    with pytest.raises(InputError, match="seed: 0 there, 5 now") as refusal:
        nli_jax.train_and_evaluate(config, trained("da_sa"))
    assert "epochs" not in str(refusal.value)


def test_changed_data_is_refused(config, tmp_path):
    config.data.train = str(samples.write_rows(tmp_path / "train.jsonl", samples.rows(8, 0)))
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    samples.write_rows(tmp_path / "train.jsonl", samples.rows(8, 1))
    with pytest.raises(InputError, match="data has changed"):
        nli_jax.train_and_evaluate(config, tmp_path / "run")


def test_a_busy_or_foreign_folder_is_refused(config, tmp_path):
    with Workdir(tmp_path).claim(config.to_dict()), pytest.raises(InputError, match="Another run"):
        nli_jax.train_and_evaluate(config, tmp_path)
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match="Choose another workdir"):
        nli_jax.train_and_evaluate(config, tmp_path)
    assert (tmp_path / "results.json").read_text() == "mine"


def test_a_test_split_without_labels_is_predicted_and_not_scored(config, tmp_path):
    unlabelled = [row | {"label": "-"} for row in samples.rows(3, 0)]
    config.data.test = str(samples.write_rows(tmp_path / "test.jsonl", unlabelled))
    assert "test" not in nli_jax.train_and_evaluate(config, tmp_path / "run")
    assert len((tmp_path / "run/predictions/test.jsonl").read_text().splitlines()) == 3
