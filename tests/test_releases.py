"""Workdirs from earlier releases still open. `releases/make_workdirs.py` made the archives."""

import json
import tarfile
from pathlib import Path

import pytest
from ml_collections import ConfigDict

import nli_jax
from nli_jax import config as configs
from nli_jax.training.workdir.folder import Workdir, default_workdir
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


@pytest.mark.parametrize("name", ["da_sa", "esim_lf", "bert_sa"])
def test_a_workdir_predicts_and_resumes_as_it_did_in_its_release(name):
    saved = samples.read_rows(Path(name, "predictions/test.jsonl").read_text())
    rows = samples.read_rows(Path("assets/test.jsonl").read_text())
    for prediction, row in zip(nli_jax.load(name).predict(rows), saved, strict=True):
        assert prediction.probabilities == pytest.approx(row["probabilities"], abs=1e-5)

    config = saved_config(name)
    assert nli_jax.train_and_evaluate(config, name)["steps"] == 4
    config.train.max_steps = 0
    assert nli_jax.train_and_evaluate(config, name)["steps"] == 8
    found, expected = (Path(f).read_text() for f in (f"{name}/metrics.jsonl", f"{name}.jsonl"))
    for row, old in zip(samples.read_rows(found), samples.read_rows(expected), strict=True):
        assert row == pytest.approx(old, abs=1e-4)


def test_a_shipped_config_keeps_its_default_workdir():
    for name, expected in json.loads(Path("default_workdirs.json").read_text()).items():
        assert default_workdir(name, nli_jax.get_config(name)).name == expected


def test_any_later_field_needs_only_its_neutral_value(monkeypatch):
    monkeypatch.setitem(configs.ADDED_FIELDS, "train.novelty", 0)
    config = configs.with_added_fields(saved_config("da_sa"))
    with Workdir("da_sa").claim(config.to_dict()):
        config.train.novelty = 1
    with pytest.raises(nli_jax.InputError, match="novelty: 0 there, 1 now"):
        Workdir("da_sa").inspect(config.to_dict())
