"""Workdirs from earlier releases still open. `releases/make_workdirs.py` made the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from ml_collections import ConfigDict

import nli_jax
from nli_jax import config as configs
from nli_jax.training.workdir.folder import Workdir, default_workdir, workdir_to_resume
from nli_jax.training.workdir.start import Start, write_start
from tests import samples

ARCHIVES = sorted(Path(__file__).with_name("releases").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0], autouse=True)
def unpacked(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def saved_config(name):
    """Returns the workdir's config, which lacks all newer fields, as a user's old copy would."""
    values = json.loads(Path(name, "config.json").read_text())
    del values["format_version"]
    return ConfigDict(values)


def assert_trained_as_in_its_release(workdir, name):
    found, expected = (Path(f).read_text() for f in (f"{workdir}/metrics.jsonl", f"{name}.jsonl"))
    for row, old in zip(samples.read_rows(found), samples.read_rows(expected), strict=True):
        assert row == pytest.approx(old, abs=1e-4)


@pytest.mark.parametrize("name", ["da_sa", "esim_lf", "deiste", "bert_sa"])
def test_a_workdir_predicts_and_resumes_as_it_did_in_its_release(name):
    saved = samples.read_rows(Path(name, "predictions/test.jsonl").read_text())
    rows = samples.read_rows(Path("assets/test.jsonl").read_text())
    for prediction, row in zip(nli_jax.load(name).predict(rows), saved, strict=True):
        assert prediction.probabilities == pytest.approx(row["probabilities"], abs=1e-5)

    config = saved_config(name)
    assert nli_jax.train_and_evaluate(config, name)["steps"] == 4
    config.train.max_steps = 0
    assert nli_jax.train_and_evaluate(config, name)["steps"] == 8
    assert_trained_as_in_its_release(name, name)


def todays(name, **changes):
    """Returns today's shipped config, with the overrides that the release's run was given."""
    overrides = {"train__epochs": 2, "train__log_every": 1, "optimizer__learning_rate": 0.01}
    return samples.tiny_config(name, Path("assets"), **overrides | changes)


def test_a_run_keeps_its_unscaled_vectors_under_todays_config(command, caplog):
    before = Path("deiste/model/vectors.npy").read_bytes()
    assert nli_jax.train_and_evaluate(todays("deiste", train__max_steps=4), "deiste")["steps"] == 4
    assert "began before this config changed data.vector_norm" in caplog.text
    shutil.rmtree("deiste/model")  # The vectors are then read from their file again.
    assert nli_jax.train_and_evaluate(todays("deiste"), "deiste")["steps"] == 8
    assert Path("deiste/model/vectors.npy").read_bytes() == before
    assert_trained_as_in_its_release("deiste", "deiste")
    assert "data.vector_norm=0.0" in command("report", "deiste").out
    with pytest.raises(nli_jax.InputError, match=r"vector_norm: 0\.0 there, 3\.0 now"):
        nli_jax.train_and_evaluate(todays("deiste", data__vector_norm=3.0), "deiste")


def test_a_run_keeps_its_unscaled_syntactic_term_under_todays_config(command, caplog):
    assert nli_jax.train_and_evaluate(todays("esim_sa"), "esim_sa")["steps"] == 8
    assert "began before this config changed syntax.scale" in caplog.text
    assert_trained_as_in_its_release("esim_sa", "esim_sa")
    assert nli_jax.load("esim_sa").pipeline.spec.fusion.scale == 1
    assert "syntax.scale=1.0" in command("report", "esim_sa").out
    Workdir("esim_sa").inspect(todays("esim_sa").to_dict())  # A second restart is accepted too.
    with pytest.raises(nli_jax.InputError, match=r"scale: 1\.0 there, 0\.5 now"):
        Workdir("esim_sa").inspect(todays("esim_sa", syntax__scale=0.5).to_dict())
    # A quarter is not DA's default, so whoever sets it there means it.
    with pytest.raises(nli_jax.InputError, match=r"scale: 1\.0 there, 0\.25 now"):
        Workdir("da_sa").inspect(todays("da_sa", syntax__scale=0.25).to_dict())


def test_todays_config_fine_tunes_a_model_at_the_scale_that_it_has():
    config = todays("esim_sa", train__init_from="esim_sa")
    assert samples.task(config).pipeline.spec.fusion.scale == 1


@pytest.mark.parametrize("name", ["deiste", "esim_sa"])
def test_the_same_command_finds_a_run_from_before_a_default_changed(name):
    config, released = nli_jax.get_config(name), Path("runs", released_workdirs()[name])
    assert workdir_to_resume(name, config) == default_workdir(name, config) != released
    shutil.copytree(name, released)
    assert workdir_to_resume(name, config) == released
    # A new run that asked for the former value has the same name, but is not this command's run.
    Workdir(released).save_config(configs.with_added_fields(saved_config(name)).to_dict())
    write_start(Workdir(released), Start({}, dev_by_row=False))
    assert workdir_to_resume(name, config) == default_workdir(name, config)


def released_workdirs():
    return json.loads(Path("default_workdirs.json").read_text())


def test_a_shipped_config_with_its_former_defaults_keeps_its_workdir():
    for name, expected in released_workdirs().items():
        config = nli_jax.get_config(name)
        config.update_from_flattened_dict(configs.former_defaults(name))
        assert default_workdir(name, config).name == expected


def test_any_later_field_needs_only_its_neutral_value(monkeypatch):
    monkeypatch.setitem(configs.ADDED_FIELDS, "train.novelty", 0)
    config = configs.with_added_fields(saved_config("da_sa"))
    with Workdir("da_sa").claim(config.to_dict()):
        config.train.novelty = 1
    with pytest.raises(nli_jax.InputError, match="novelty: 0 there, 1 now"):
        Workdir("da_sa").inspect(config.to_dict())
