"""Tests `configs`, `--version`, `train` and the default workdir."""

import json
import re
from pathlib import Path

import pytest

import nli_jax
from nli_jax.config import config_names, field_meanings, flatten
from nli_jax.training import dry_run
from nli_jax.training.workdir.folder import default_workdir
from tests import samples


def test_every_field_of_every_config_has_a_meaning_and_no_other_has():
    fields = {f for name in config_names() for f in flatten(nli_jax.get_config(name).to_dict())}
    assert fields == field_meanings().keys()


def test_configs_lists_all_configs_or_the_fields_of_one(command):
    listed = command("configs").out
    assert re.findall(r"^(\w+) +\w", listed, re.MULTILINE) == config_names()
    shown, meanings = " ".join(command("configs", "da_sa").out.split()), field_meanings()
    for field, value in {"model.attend_sizes": "295,200", "syntax.scale": "1.0"}.items():
        assert f" {field}={value} {meanings[field][:20]}" in shown
    assert meanings["model.attend_sizes"].startswith("DA") and "+SA" in meanings["syntax.scale"]
    assert "](" not in shown and "`" not in shown, "Markdown is shown as plain text"
    assert "no config 'daa'" in command("configs", "daa").err


def test_version(command):
    assert command("--version")[:2] == (0, f"nli-jax {nli_jax.__version__}\n")


def test_every_public_name_exists_and_is_documented():
    docs = "".join(path.read_text() for path in samples.ROOT.glob("docs/*.md"))
    for name in nli_jax.__all__:
        assert getattr(nli_jax, name).__name__ == name and re.search(rf"[`.]{name}\b", docs)


@pytest.mark.parametrize("first", [[], ["train"]])
def test_the_quickstart_has_the_makefiles_workdir(first, command, tmp_path, monkeypatch):
    def workdir(*words):
        outcome = command(*first, "--config=configs/quickstart.py", "--dry-run", *words)
        return Path(json.loads(outcome.out)["workdir"])

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dry_run, "dry_run", lambda *_: {})
    assert f"--model={workdir()} " in (samples.ROOT / "Makefile").read_text()
    assert workdir("--config.seed=1") != workdir()
    (existing := default_workdir("quickstart", nli_jax.get_config("quickstart"))).mkdir(
        parents=True
    )
    assert workdir() == existing
    assert command("--workdir=lost", "train", "--config=quickstart").status == 2
