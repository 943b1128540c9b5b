"""A run never reuses stale files, and never replaces files that it did not write."""

import json
import shutil

import pytest

import nli_jax
from nli_jax import InputError
from parser_port.io import weights
from tests import samples


@pytest.fixture
def config(assets):
    return samples.tiny_config("majority", assets)


def test_a_run_that_saved_no_checkpoint_takes_the_new_data(config, tmp_path):
    config.data.train = config.data.dev = str(
        samples.write_rows(tmp_path / "d", samples.rows(8, 0))
    )
    config.data.test = ""
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints")
    (tmp_path / "run/model/notes.txt").write_text("mine")
    rows = [{"premise": "Owls", "hypothesis": "hunt", "label": label} for label in "xy"]
    samples.write_rows(tmp_path / "d", rows)
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    model = nli_jax.load(tmp_path / "run")
    assert model.labels == ["x", "y"]
    assert "owls" in model.pipeline.featurizer.vocabulary.entries
    assert (tmp_path / "run/model/notes.txt").read_text() == "mine"


def test_changed_test_data_is_scored_again(config, tmp_path):
    config.data.test = str(tmp_path / "test")
    for count in (4, 6):
        samples.write_rows(tmp_path / "test", samples.rows(count, 0))
        assert nli_jax.train_and_evaluate(config, tmp_path / "run")["test"]["count"] == count
    assert {path.name for path in (tmp_path / "run/predictions").iterdir()} == {
        "dev.jsonl",
        "test.jsonl",
    }


def test_a_users_predictions_are_never_replaced(config, tmp_path):
    mine = tmp_path / "predictions/dev.jsonl"
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(InputError, match="holds predictions"):
        nli_jax.train_and_evaluate(config, tmp_path)
    assert mine.read_text() == "mine"
    shutil.rmtree(mine.parent)
    nli_jax.train_and_evaluate(config, tmp_path)
    mine.write_text("edited")
    config.train.epochs = config.train.max_steps = 2
    nli_jax.train_and_evaluate(config, tmp_path)
    assert mine.with_name("dev.jsonl.1").read_text() == "edited"
    assert len(samples.read_rows(mine.read_text())) == 11


@pytest.mark.parametrize("first_release", [False, True])
def test_another_runs_vocabulary_is_refused(first_release, trained, tmp_path):
    folder = shutil.copytree(trained("da") / "model", tmp_path / "model")
    words = json.loads((folder / "words.json").read_text())
    (folder / "words.json").write_text(json.dumps(words, indent=1))
    nli_jax.load(folder)
    words["vocabulary"][-1] = "zebra"
    if first_release:
        path = folder / "weights.safetensors"
        weights.write_arrays(path, weights.read_arrays(path))
        words["vocabulary"].pop()
    (folder / "words.json").write_text(json.dumps(words))
    with pytest.raises(InputError, match=r"words\.json is not the one"):
        nli_jax.load(folder)


@pytest.mark.parametrize(
    ("source", "name", "changes", "field"),
    [
        ("deiste", "deiste_no_position", {}, "model.position"),
        ("deiste_no_position", "deiste", {}, "model.position"),
        ("deiste", "deiste", {"model__hidden_size": 7}, "model.hidden_size"),
        ("deiste", "deiste", {"data__vector_norm": 3.0}, "data.vector_norm"),
        ("da_sa", "da_sa", {"syntax__scale": 0.5}, "syntax.scale"),
        ("esim_sa", "esim_sa", {"syntax__scale": 1.0}, "syntax.scale"),
        ("da_sa", "da_sa", {"syntax__parser": "untrained"}, "syntax.parser"),
    ],
)
def test_fine_tuning_refuses_a_setting_that_it_cannot_apply(
    source, name, changes, field, trained, assets
):
    config = samples.tiny_config(name, assets, train__init_from=str(trained(source)), **changes)
    with pytest.raises(InputError, match=f"{field} is"):
        samples.task(config)


def test_fine_tuning_applies_dropout_and_says_which_sizes_it_inherits(trained, assets, caplog):
    changes = {"model__dropout": 0.25, "model__hidden_size": 300}
    config = samples.tiny_config(
        "deiste", assets, train__init_from=str(trained("deiste")), **changes
    )
    caplog.set_level("INFO", "nli_jax")
    architecture = samples.task(config).pipeline.spec.architecture
    assert (architecture["dropout"], architecture["hidden_size"]) == (0.25, 6)
    assert "model.hidden_size is 6, not 300" in caplog.text


def test_a_fine_tuned_model_predicts_at_its_sources_length(trained, assets):
    changes = {"train__init_from": str(trained("bert")), "data__max_pieces": 8}
    task = samples.task(samples.tiny_config("bert", assets, **changes))
    assert task.pipeline.featurizer.max_pieces == 40
    assert task.examples.tokens.max() == 8
    assert nli_jax.load(trained("bert"), max_pieces=9).pipeline.featurizer.max_pieces == 9
    with pytest.raises(InputError, match="up to 40"):
        nli_jax.load(trained("bert"), max_pieces=41)
