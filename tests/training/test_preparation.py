"""Tests dry runs, cache fills, profiles and which checkpoints are kept."""

import json
import shutil

import numpy as np
import orbax.checkpoint as ocp
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.syntax import cache
from nli_jax.training.dry_run import dry_run
from nli_jax.training.step import Step
from nli_jax.training.workdir.checkpoints import Checkpoints
from parser_port.io import weights
from tests import samples


@pytest.fixture
def config(assets):
    return samples.tiny_config("hypothesis_only", assets, train__epochs=3, train__eval_every=0)


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Runs the command with an empty cache."""
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path / "cache"))

    def run(config, *words):
        file = samples.write_config(tmp_path / "mine.py", config)
        return command(f"--config={file}", f"--workdir={tmp_path / 'run'}", *words)

    return run


@pytest.mark.parametrize("name", ["da_sa", "bert_sa"])
def test_a_dry_run_predicts_the_run_and_trains_nothing(
    name, assets, trained, run, tmp_path, monkeypatch
):
    finished = trained(name)
    monkeypatch.setattr(cache, "compute_features", lambda *_: pytest.fail("it parsed"))
    monkeypatch.delattr(Step, "__call__")
    plan = json.loads(run(samples.tiny_config(name, assets), "--dry-run").out)
    assert not (tmp_path / "run").exists()
    arrays = weights.read_arrays(finished / "model/weights.safetensors")
    trainable = sum(a.size for n, a in arrays.items() if n != "embedding.table")  # DA's is frozen.
    assert plan["parameters"] == trainable
    assert plan["steps"] == json.loads((finished / "results.json").read_text())["steps"]
    assert plan["shapes"] and plan["memory_gb_a_device"] > 4 * 4 * trainable / 1e9


def test_a_dry_run_plans_for_other_devices(config, run):
    here, there = run(config, "--dry-run"), run(config, "--dry-run", "--devices=3", "--distributed")
    assert "divisible" not in here.err and "train.batch_size=9" in there.err
    plan = json.loads(there.out)
    assert (plan["dtype"], plan["rows_a_device"], plan["empty_rows"]) == ("bfloat16", 3, 1)
    assert "is for --dry-run" in run(config, "--devices=3").err


def test_a_dry_run_refuses_what_the_run_would(assets, trained, tmp_path):
    config, workdir = samples.tiny_config("da_sa", assets), trained("da_sa")
    assert dry_run(config, workdir, None)["steps_done"] == 4
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        dry_run(config, tmp_path / "file/run", None)
    config.data.dev = str(tmp_path / "absent.jsonl")
    with pytest.raises(InputError, match="different config"):
        dry_run(config, workdir, None)
    with pytest.raises(InputError, match=r"absent\.jsonl"):
        dry_run(config, tmp_path / "new", None)


def test_after_prepare_a_run_parses_only_its_test_split(assets, run, tmp_path, monkeypatch):
    config = samples.tiny_config("da_sa", assets, train__epochs=3)
    assert run(config, "--prepare").status == 0
    assert not (tmp_path / "run").exists()
    compute = cache.compute_features

    def only_test(parser, kind, pairs):
        assert len(pairs) == 37
        return compute(parser, kind, pairs)

    monkeypatch.setattr(cache, "compute_features", only_test)
    results = json.loads(run(config).out)
    assert results["steps"] == 12
    assert results["pairs_per_second"] > 90 / results["train_seconds"]


def test_a_profile_holds_the_chosen_steps(config, run, tmp_path):
    from jax.profiler import ProfileData

    config.train.steps_per_call = 1
    assert run(config, "--config.train.profile_steps=6,7").status == 0
    (file,) = tmp_path.glob("run/tensorboard/plugins/profile/*/*.xplane.pb")
    lines = [line for plane in ProfileData.from_file(str(file)).planes for line in plane.lines]
    steps = [dict(e.stats)["step_num"] for line in lines for e in line.events if e.name == "train"]
    assert steps == [6, 7]


@pytest.mark.parametrize(
    "setting",
    [
        "profile_steps=5",
        "profile_steps=7,6",
        "steps_per_call=-1",
        "keep_checkpoints=-1",
        "checkpoint_minutes=-1",
    ],
)
def test_a_bad_setting_is_named(config, run, setting):
    outcome = run(config, f"--config.train.{setting}", "--dry-run")
    assert outcome.status == 1 and f"train.{setting.partition('=')[0]}" in outcome.err


@pytest.mark.parametrize(("kept", "steps"), [(1, [12]), (0, [4, 8, 12])])
def test_keep_checkpoints_keeps_the_newest(config, tmp_path, kept, steps):
    config.train.keep_checkpoints = kept
    nli_jax.train_and_evaluate(config, tmp_path)
    assert Checkpoints(tmp_path / "checkpoints").steps() == steps


def test_timed_saves_between_evaluations_change_nothing(config, tmp_path):
    config.train.update(eval_every=99, keep_checkpoints=0, steps_per_call=1)
    nli_jax.train_and_evaluate(config, tmp_path / "plain")
    config.train.checkpoint_minutes = 1e-9
    nli_jax.train_and_evaluate(config, tmp_path / "timed")
    plain, timed = (tmp_path / name / "checkpoints" for name in ("plain", "timed"))
    assert Checkpoints(plain).steps() == [12] and len(Checkpoints(timed).steps()) > 2
    assert samples.checkpoint_bits(timed / "12") == samples.checkpoint_bits(plain / "12")


def test_orbaxs_manager_opens_the_checkpoints_as_a_nested_tree(trained, tmp_path):
    workdir = shutil.copytree(trained("bert_sa"), tmp_path / "run")
    with ocp.CheckpointManager(workdir / "checkpoints") as manager:
        wanted = ocp.args.Composite(state=ocp.args.PyTreeRestore())
        state = manager.restore(manager.latest_step(), args=wanted)["state"]
    saved = weights.read_arrays(workdir / "model/weights.safetensors")
    found = state["params"]["encoder"]["layers"]["0"]["query"]["kernel"]
    np.testing.assert_array_equal(found, saved["encoder.layers.0.query.kernel"])
