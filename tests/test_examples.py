"""Runs the scripts in examples/ as a user would, from another folder."""

import re
import runpy

import pytest

from nli_jax.models import registry
from tests import samples


@pytest.mark.parametrize("script", sorted(samples.ROOT.glob("examples/*.py")), ids=lambda p: p.stem)
def test_an_example_learns_who_did_what_to_whom(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_USERS_MODELS", {})
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert float(re.findall(r"accuracy: (\S+)", out)[-1]) > 0.9
    assert out.endswith("judge. non-entailment\n") and not any(tmp_path.iterdir())
