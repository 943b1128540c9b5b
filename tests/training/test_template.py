"""Texts and labels: scoring a template, training with one, and what the model then remembers."""

import itertools
import json
import re

import numpy as np
import pandas
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from parser_port.nn.device_profile import current_device_profile
from tests import samples
from tests.checkpoints import save_classifier
from tests.conftest import build_once

TEMPLATE = "a big {}"
ROWS = [
    {"text": f"the {animal} {verb} {end}", "label": animal, "verb": verb}
    for animal, verb, end in itertools.product(samples.ANIMALS, samples.VERBS, ["a", "the", "no"])
]


def template_config(assets, data, name="few_shot", **changes):
    files = {"data__train": str(data), "data__dev": str(data), "data__test": ""}
    return samples.tiny_config(name, assets, **files | {"data__template": TEMPLATE} | changes)


@pytest.fixture
def texts(tmp_path):
    pandas.DataFrame(ROWS).to_csv(tmp_path / "texts.csv", index=False)
    return tmp_path / "texts.csv"


@pytest.fixture(scope="module")
def tuned(assets, session_folder):
    def train(folder):
        data = samples.write_rows(folder / "texts.jsonl", ROWS)
        changes = {"train__epochs": 40, "optimizer__name": "adam", "optimizer__learning_rate": 0.02}
        changes |= {f"model__{part}_dropout": 0.0 for part in ("attend", "compare", "aggregate")}
        changes |= {"data__test": str(data), "train__eval_every": 1000}
        nli_jax.train_and_evaluate(template_config(assets, data, "da", **changes), folder / "run")

    return build_once(session_folder / "template", train) / "run"


def test_a_template_is_scored_by_the_labels_that_classify_gives(trained, texts, command):
    model = nli_jax.load(trained("bert"))
    frame = model.classify(pandas.DataFrame(ROWS), sorted(samples.ANIMALS), TEMPLATE).to_pandas()
    right = frame["label"] == frame["input_label"]
    flags = f"--data={texts}", f"--template={TEMPLATE}", "--by=verb", "--output=-"
    scores = json.loads(command("evaluate", f"--model={trained('bert')}", *flags).out)
    assert scores["accuracy"] == pytest.approx(right.mean()) and scores["count"] == len(ROWS)
    recall = {label: row["recall"] for label, row in scores["classes"].items()}
    assert recall == pytest.approx(right.groupby(frame["input_label"]).mean().to_dict())
    by_verb = {verb: row["accuracy"] for verb, row in scores["by"].items()}
    assert by_verb == pytest.approx(right.groupby(frame["verb"]).mean().to_dict())
    assert scores == nli_jax.evaluate(model, pandas.DataFrame(ROWS), template=TEMPLATE, by="verb")


def test_two_templates_are_compared(tuned, texts, command):
    sides = f"--baseline={tuned}", f"--candidate={tuned}", f"--data={texts}", "--output=-"
    bad = "cat dog hen fox cow bird {}"
    scores = json.loads(command("compare", *sides, f"--candidate_template={bad}").out)
    expected = [nli_jax.evaluate(tuned, texts, template=t)["accuracy"] for t in (TEMPLATE, bad)]
    assert [scores["baseline"], scores["candidate"]] == expected and expected[0] > expected[1]


def test_a_tuned_model_learns_and_remembers_its_labels_and_template(tuned, texts, command):
    results, model = json.loads((tuned / "results.json").read_text()), nli_jax.load(tuned)
    assert results["test"]["accuracy"] > 0.9
    assert nli_jax.evaluate(model, texts)["accuracy"] == results["test"]["accuracy"]
    (found,) = model.classify(ROWS[0]["text"])
    assert [found] == model.classify(ROWS[0]["text"], sorted(samples.ANIMALS), TEMPLATE)
    printed = command("classify", f"--model={tuned}", f"--text={ROWS[0]['text']}").out
    assert json.loads(printed)["scores"] == found.scores
    assert set(model.classify("the yak sees", ["yak", "cat"])[0].scores) == {"yak", "cat"}
    one_class = pandas.DataFrame(ROWS[:9])  # It is still scored against all the model's labels.
    assert set(nli_jax.evaluate(model, one_class)["classes"]) == set(samples.ANIMALS)


def test_the_loss_is_that_of_classifys_scores_and_keeps_the_sources_classes(
    assets, trained, tmp_path
):
    rows = [row for row in ROWS if row["label"] in ("cat", "dog", "hen")]
    data, source = samples.write_rows(tmp_path / "three.jsonl", rows), trained("bert")
    task = samples.task(template_config(assets, data, train__init_from=str(source)))
    model, loaded = task.initial_model(nnx.Rngs(0)), nli_jax.load(source)
    assert task.pipeline.spec.labels == loaded.labels
    batches = Batches(task.examples, 4, 0, Cluster(current_device_profile()))
    losses = nnx.jit(lambda model, batch: task.losses(model, batch, None))(model, batches.build(0))
    for loss, row in zip(losses, (rows[n] for n in batches.order[0]), strict=True):
        among, alone = (
            loaded.classify(row["text"], ["cat", "dog", "hen"], TEMPLATE, multi)[0].scores
            for multi in (False, True)
        )
        right = -np.log(alone.pop(row["label"]))
        wrong = -np.log1p(-np.array(list(alone.values()))).mean()
        assert loss == pytest.approx(-np.log(among[row["label"]]) + (right + wrong) / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("text,label\na cat,Neutral\na dog,hidden\n", {}, ["Neutral", "hidden"]),
        ("text,intent\na cat, support \na dog,fees\na hen,\n", {}, ["fees", "support"]),
        ("text,label\na cat,a  b\na hen,a b\na dog,dog\n", {}, ["a b", "dog"]),
        ("text,label\na cat,0\na dog,1\n", {"labels": "cat,dog"}, ["cat", "dog"]),
        ("text,label\na cat,x_y\na dog,dog\n", {"labels": {"x_y": "x y"}}, ["dog", "x y"]),
        ("a;b\na cat;cat\na dog;dog\n", {"columns": "text=a,label=b"}, ["cat", "dog"]),
        ("a cat\tcat\na dog\tdog\n", {"columns": "text=1,label=2,header=no"}, ["cat", "dog"]),
        ("text,label\na cat,0\na dog,1\n", {}, "needs words"),
        ("text,label\na cat,Cat\na dog,cat\n", {}, "differ only in case"),
        ("text,class,topic\na cat,a,b\n", {}, "which column has the labels"),
        ("text,label\na cat,cat\n,dog\n", {}, "a label but no text"),
        ("text,label\na cat,cat\n", {}, "needs two"),
    ],
)
def test_labels_are_read_as_written_or_refused(content, options, expected, trained, tmp_path):
    (data := tmp_path / "texts.csv").write_text(content)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            nli_jax.evaluate(trained("da"), data, template=TEMPLATE, **options)
    else:
        scores = nli_jax.evaluate(trained("da"), data, template=TEMPLATE, **options)
        assert list(scores["classes"]) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data__train": ""}, r"needs data\.train"),
        ({"data__template": "no place"}, "needs one {}"),
        ({"train__class_weights": "balanced"}, "does not apply"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, message, assets, texts):
    with pytest.raises(InputError, match=message):
        samples.task(template_config(assets, texts, **changes))


def test_a_stopped_run_resumes_to_the_same_weights(assets, texts, tmp_path):
    config = template_config(assets, texts, "da", data__dev="", train__max_steps=2)
    nli_jax.train_and_evaluate(config, tmp_path / "resumed")
    config.train.max_steps = 4
    for name in ("resumed", "whole"):
        nli_jax.train_and_evaluate(config, tmp_path / name)
    resumed, whole = (max((tmp_path / n / "checkpoints").iterdir()) for n in ("resumed", "whole"))
    assert samples.checkpoint_bits(resumed) == samples.checkpoint_bits(whole)


def test_a_report_reads_the_run_text_by_text(tuned, command):
    outcome = command("report", tuned)
    assert outcome.status == 0 and "cannot be compared" not in outcome.err


def test_the_docs_script_goes_from_a_frame_to_onnx_runtime(torch, tmp_path, monkeypatch):
    page = (samples.ROOT / "docs/python.md").read_text(encoding="utf-8")
    *_, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    folder = str(save_classifier(torch, tmp_path / "saved"))
    monkeypatch.chdir(tmp_path)
    # A random model gives every text one label, so the user's corrections are made here.
    script = script.replace("labelled.to_csv", 'labelled.assign(label=["fox", "hen"] * 2).to_csv')
    exec(script, names := {"FOLDER": folder})
    assert names["saved"]["classes"] == ["fox", "hen"]
