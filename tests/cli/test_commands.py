import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nli_jax
from nli_jax.config import flatten, override
from nli_jax.data.sets import demonstration
from nli_jax.training.workdir.folder import default_workdir
from tests import samples


def run_python(code, *arguments):
    words = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(words, cwd=samples.ROOT, capture_output=True, text=True, check=False)


def test_the_quickstart_learns_roles_from_syntax(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = json.loads(command("--config=quickstart").out)
    assert results["workdir"] == "runs/quickstart"
    assert results["test"]["accuracy"] > 0.9
    outcome = command(
        "predict", "--model", results["workdir"], "--input", samples.ROOT / "docs/pairs.jsonl"
    )
    labels = [row["label"] for row in samples.read_rows(outcome.out)]
    assert labels == ["entailment", "non-entailment", "entailment"]


def test_the_demonstration_holds_out_its_test_verbs():
    train, test = (
        {pair.hypothesis.text.split()[2] for pair in demonstration.generate(split)}
        for split in ("train", "test")
    )
    assert test
    assert not train & test


@pytest.mark.parametrize("name", ["da_sa", "bert_lf"])
def test_evaluate_and_predict_repeat_the_runs_test_score(name, trained, assets, command, tmp_path):
    model, data = f"--model={trained(name)}", assets / "test.jsonl"
    expected = json.loads((trained(name) / "results.json").read_text())["test"]
    assert (
        command("evaluate", model, f"--data={data}", f"--output={tmp_path / 's.json'}").status == 0
    )
    assert json.loads((tmp_path / "s.json").read_text()).items() >= expected.items()
    gold = [row["label"] for row in samples.read_rows(data.read_text())]
    rows = samples.read_rows(command("predict", model, f"--input={data}").out)
    assert [row["id"] for row in rows] == list(range(37))
    assert (
        np.mean([row["label"] == g for row, g in zip(rows, gold, strict=True)])
        == expected["accuracy"]
    )
    losses = [-np.log(row["probabilities"][g]) for row, g in zip(rows, gold, strict=True)]
    assert np.mean(losses) == pytest.approx(expected["loss"])


def test_predict_takes_text_or_tokens_and_keeps_ids(trained, command, tmp_path):
    model = f"--model={trained('da_sa')}"
    (single,) = samples.read_rows(
        command("predict", model, "--premise=A cat.", "--hypothesis=dog").out
    )
    row = {"id": "=x", "premise_tokens": ["A", "cat", "."], "hypothesis_tokens": ["dog"]}
    path = samples.write_rows(tmp_path / "in.jsonl", [row])
    assert command("predict", model, f"--input={path}", f"--output={tmp_path / 'out'}").out == ""
    assert samples.read_rows((tmp_path / "out").read_text()) == [single | {"id": "=x"}]
    assert sum(single["probabilities"].values()) == pytest.approx(1)


def test_a_failed_prediction_keeps_the_old_output(trained, command, tmp_path):
    path = samples.write_rows(tmp_path / "in.jsonl", [*samples.rows(2, 0), {"premise": "a"}])
    (tmp_path / "out").write_text("old")
    words = ["predict", f"--model={trained('da')}", f"--input={path}"]
    assert "line 3" in command(*words, f"--output={tmp_path / 'out'}").err
    assert "overwrite the input" in command(*words, f"--output={path}").err
    assert (tmp_path / "out").read_text() == "old"


def test_numbers_are_labels_only_once_named(trained, command, tmp_path):
    rows = samples.rows(5, 0)
    named = samples.write_rows(tmp_path / "named", rows)
    numbered = samples.write_rows(
        tmp_path / "n", [r | {"label": 1 - i % 2} for i, r in enumerate(rows)]
    )
    words = ["evaluate", f"--model={trained('da')}"]
    assert "--labels" in command(*words, f"--data={numbered}").err
    outcome = command(*words, f"--data={numbered}", "--labels=neutral,entails")
    assert (outcome.status, outcome.out) == (0, command(*words, f"--data={named}").out)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give --config"),
        ("--config=nothing", "da_sa"),
        ("--config=da --config.train.epoch=3", "Did you mean train.epochs?"),
        ("--config=da --config.train.epochs=many", "whole number"),
        ("--config=da --config.seed", "needs a value"),
        ("--config=da --config.train.batch_size=0", "train.batch_size must be above 0"),
        ("--config=da --config.model.attend_dropout=1", "below 1"),
        ("--config=da --config.train.epochs=1000000000000", "below 2**31"),
        (
            "--config=majority --config.data.name=demonstration --config.train.epochs=999999999",
            "at most",
        ),
        ("--config=da --config.optimizer.plateau_factor=50", "at most 1"),
        ("--config=da --config.data.encoding=klingon", "no encoding"),
        ("evaluate --model=. --data=demonstration --match=id", "does not apply"),
        ("evaluate --model=. --data=x --labels=a=b,c", "yes=entailment"),
        ("--config=da --config.data.name=other", "no data set 'other'"),
        ("--config=da --config.data.train=absent --config.data.dev=absent", "Cannot read absent"),
        ("--config=mtdnn_lf", "--config=mtdnn_multitask"),
        ("--config=bert --config.data.vector_norm=2", "on word vectors"),
        ("--config=deiste --config.model.wiring=other", "released or paper"),
        ("--config=majority --config.syntax.fusion=lf", "takes syntax.fusion none"),
        ("convert --source=absent.tar.gz --output=out", "no file absent.tar.gz"),
        ("--config=quickstart --config.vectors=absent", "neither a file"),
        ("--config=quickstart --config.syntax.parser=absent", "no parser at absent"),
        ("predict --model=absent --premise=a --hypothesis=b", "no model at absent"),
        ("predict --model=. --premise=a --hypothesis=b", "neither a workdir"),
        ("predict --model=. --premise=a", "--hypothesis"),
        ("evaluate --model=. --data=scitail:other", "no split 'other'"),
        ("evaluate --data=scitail", "--model or --predictions"),
        ("evaluate --model=. --data=x --columns=a", "premise=NAME"),
        ("--config=da --config.data.name=hans", "no train split"),
        ("parse --input=absent", "Cannot read absent"),
    ],
)
def test_mistakes_get_a_short_message(words, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = command(*words.split())
    assert outcome.status != 0
    assert message in outcome.err
    assert not outcome.out
    assert not list(tmp_path.glob("runs/*"))


def test_overrides_take_their_fields_types_and_change_the_workdir():
    config = nli_jax.get_config("da")
    before = default_workdir("da", config)
    texts = {"model.attend_sizes": "(3, 4)", "model.train_vectors": "True", "vectors": "1"}
    for field, text in texts.items():
        override(config, field, text)
    assert [flatten(config.to_dict())[field] for field in texts] == [[3, 4], True, "1"]
    assert (
        default_workdir("da", config) != before == default_workdir("da", nli_jax.get_config("da"))
    )
    with pytest.raises(AttributeError):
        config.train.epoch = 1


def test_a_later_format_is_refused(trained, tmp_path):
    folder = shutil.copytree(trained("da") / "model", tmp_path / "model")
    (folder / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(nli_jax.InputError, match="format version 99"):
        nli_jax.load(folder)


@pytest.mark.parametrize(
    ("imports", "absent"),
    [
        ("nli_jax.cli", "jax numpy"),
        ("nli_jax.models.registry", "spacy ml_collections transformers tokenizers torch"),
        ("parser_port.annotate, parser_port.allennlp.convert, parser_port.folder", "nli_jax torch"),
    ],
)
def test_imports_stay_light_and_one_way(imports, absent):
    loaded = run_python(f"import sys, {imports}; print(*sys.modules)").stdout.split()
    assert imports.split(",")[0] in loaded
    assert not set(absent.split()) & set(loaded)


def test_a_word_model_needs_no_projection(assets, tmp_path):
    config = samples.tiny_config("da", assets, model__projection_size=0)
    nli_jax.train_and_evaluate(config, tmp_path)
    assert nli_jax.load(tmp_path).model.embedding.size == 5


@pytest.fixture(scope="module")
def process_without_pytorch(assets, tmp_path_factory):
    """Trains BERT in a new process, prints a prediction, and then uses the model after a fork."""
    code = """
import os, pathlib, signal, sys
sys.modules["torch"] = None
import nli_jax
from tests.samples import tiny_config
assets, workdir = map(pathlib.Path, sys.argv[1:])
nli_jax.train_and_evaluate(tiny_config("bert_lf", assets), workdir)
model = nli_jax.load(workdir)
print(model.predict([("A cat", "A dog")])[0].label, flush=True)
if not os.fork():
    signal.alarm(60)
    for use in (lambda: model.predict([("A hen", "A fox")]), lambda: nli_jax.load(workdir)):
        try:
            use()
        except nli_jax.InputError as error:
            print(error, flush=True)
    os._exit(0)
os.wait()
"""
    return run_python(code, assets, tmp_path_factory.mktemp("without_pytorch"))


def test_bert_trains_and_predicts_without_pytorch(process_without_pytorch):
    label = process_without_pytorch.stdout.partition("\n")[0]
    assert label in ("entailment", "neutral"), process_without_pytorch.stderr


def test_a_forked_child_is_told_to_spawn(process_without_pytorch):
    assert process_without_pytorch.stdout.count("spawn") == 2


@pytest.mark.parametrize("then", ["pass", "raise ImportError"])
def test_ctrl_c_ends_the_command_even_if_a_library_swallows_it(then):
    code = f"""
import signal, time
from nli_jax import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
def run(words):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        {then}
    for _ in range(3000):
        time.sleep(0.01)
    print("went on")
cli._run = run
cli.main([])
"""
    outcome = run_python(code)
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (130, "", "Interrupted.\n")
