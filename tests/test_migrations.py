"""Files that a release wrote wrongly or by older rules still work (`releases/migrations`)."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from ml_collections import ConfigDict

import nli_jax
from nli_jax.training.run import train_together
from parser_port.io import weights
from tests import samples
from tests.checkpoints import transformers_logits


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def run(release):
        with tarfile.open(samples.ROOT / f"tests/releases/migrations/{release}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)

    return run


def test_seeds_that_shared_a_step_resume_and_keep_their_dev_split(unpack, command):
    unpack("a9703d9")
    saved = json.loads(Path("0/config.json").read_text())
    del saved["format_version"]
    for steps in (6, 0):  # The second resumes what the migration wrote.
        saved["train"]["max_steps"] = steps
        train_together([(ConfigDict(saved | {"seed": seed}), str(seed)) for seed in range(3)])
    for seed in "01":
        logs = [Path(name).read_text() for name in (f"{seed}/metrics.jsonl", f"{seed}.jsonl")]
        found, expected = (
            [row for row in samples.read_rows(log) if row["split"] == "train" or row["step"] == 8]
            for log in logs
        )
        assert found == [pytest.approx(row, abs=1e-4) for row in expected]
    # The new seed has another dev split, so it is not averaged with the old ones.
    figures = command("report", ".", "--csv=-")
    assert "pair by pair" not in figures.err
    assert len([line for line in figures.out.splitlines() if ",dev," in line]) == 2


def test_a_classifier_that_the_first_release_converted_predicts_as_its_source(unpack, torch):
    unpack("b1329d1")
    texts = [("A cat", "No dog"), ("the cat sees a hen", "no big fox likes a cow .")]
    expected, _ = transformers_logits(torch, "source", texts)
    np.testing.assert_allclose(
        samples.logits(nli_jax.load("converted"), texts), expected, atol=1e-4
    )


def test_a_scalar_parameter_that_was_saved_as_a_vector_loads():
    from flax import nnx

    module = weights.fill(
        nnx.Dict(gate=nnx.Param(np.float32(0))), {"gate": np.array([0.5])}, "test"
    )
    assert module.gate[...].shape == () and module.gate[...] == 0.5
