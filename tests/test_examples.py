"""Runs the scripts and the notebook in examples/ as a user would, from another folder."""

import re
import runpy

import nbclient
import nbformat
import pytest

import nli_jax
from nli_jax.models import registry
from tests import samples


@pytest.mark.parametrize(
    "script", sorted(samples.ROOT.glob("examples/own_*.py")), ids=lambda p: p.stem
)
def test_an_example_learns_who_did_what_to_whom(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_USERS_MODELS", {})
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert float(re.findall(r"accuracy: (\S+)", out)[-1]) > 0.9
    assert out.endswith("judge. non-entailment\n") and not any(tmp_path.iterdir())


def test_the_policy_learns_the_hypothesis_that_predict_finds_most_entailed(
    trained, monkeypatch, capsys
):
    monkeypatch.setattr("sys.argv", ["reward.py", str(trained("da"))])
    example = runpy.run_path(str(samples.ROOT / "examples/reward.py"), run_name="__main__")
    pairs = [(example["PREMISE"], f"The judge praised the {word}.") for word in example["WORDS"]]
    found = zip(pairs, nli_jax.load(trained("da")).predict(pairs), strict=True)
    (_, best), _ = max(found, key=lambda item: item[1].probabilities["entailment"])
    assert capsys.readouterr().out.endswith(f"{best}\n")


def test_the_notebook_runs_and_shows_tables_and_a_picture(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("NLI_MODEL", str(trained("da")))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(samples.ROOT / "examples/notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    assert ["<table" in data.get("text/html", "") for data in shown] == [1, 1, 0, 1, 1]
    assert ">input_label<" in shown[0]["text/html"]
    assert shown[2]["image/png"]
