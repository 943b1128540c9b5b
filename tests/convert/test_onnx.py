"""Exports to ONNX, run as the docs say: with ONNX Runtime and the tokenizers library alone."""

import json
import sys

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

import nli_jax
from nli_jax import InputError
from nli_jax.convert import onnx
from tests import samples
from tests.checkpoints import save_classifier

PAIRS = [(row["premise"], row["hypothesis"]) for row in samples.rows(5, seed=3)]
PAIRS += [("the big cat sees " * 30, "a dog likes " * 30)]


def run_exported(path, pairs):
    session = onnxruntime.InferenceSession(path)
    encodings = Tokenizer.from_file(str(path.with_name("tokenizer.json"))).encode_batch(pairs)
    fields = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}
    names = [each.name for each in session.get_inputs()]
    inputs = {name: np.array([getattr(e, fields[name]) for e in encodings]) for name in names}
    return samples.softmax(session.run(None, inputs)[0])


def test_an_export_gives_our_probabilities_at_any_size(torch, tmp_path, command):
    source, output = save_classifier(torch, tmp_path / "saved", "deberta-v3"), tmp_path / "o/m.onnx"
    outcome = command("export", f"--model={source}", f"--output={output}")
    assert outcome.status == 0, outcome.err
    model = nli_jax.load(source)
    assert json.loads(output.with_name("labels.json").read_text()) == {"labels": model.labels}
    expected = [list(found.probabilities.values()) for found in model.predict(PAIRS)]
    for count in (1, len(PAIRS)):
        np.testing.assert_allclose(run_exported(output, PAIRS[:count]), expected[:count], atol=1e-4)
    assert len(list(output.parent.iterdir())) == 5


@pytest.mark.parametrize("error", [1e-3, float("nan")])
def test_an_export_that_fails_its_check_leaves_nothing(
    error, torch, trained, tmp_path, monkeypatch
):
    monkeypatch.setattr(onnx, "_trace", lambda *arguments: arguments[-1].touch())
    monkeypatch.setattr(onnx, "_largest_error", lambda *_: error)
    with pytest.raises(InputError, match="nothing was written"):
        nli_jax.export(trained("bert"), tmp_path / "new/model.onnx")
    assert not any(tmp_path.iterdir())


def test_files_beside_the_export_are_not_replaced(torch, trained, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(InputError, match="a folder of its own"):
        nli_jax.export(trained("bert"), tmp_path / "model.onnx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(("name", "reason"), [("bert_sa", "needs the parser"), ("da", "no class")])
def test_a_model_that_cannot_go_whole_is_refused_with_the_reason(name, reason, trained, tmp_path):
    with pytest.raises(InputError, match=reason):
        nli_jax.export(trained(name), tmp_path / "model.onnx")


def test_a_missing_exporter_is_named_with_its_extra(torch, trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r"onnxscript.*nli-jax\[onnx\]"):
        nli_jax.export(trained("bert"), tmp_path / "model.onnx")
