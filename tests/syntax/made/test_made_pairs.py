import collections
import itertools
import json

import jax
import numpy as np
import pytest

import nli_jax
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.models.inputs import Batch
from nli_jax.training.start_digests import changed_fields, start_digests
from nli_jax.training.tasks.pair_examples import pair_losses, pair_targets
from parser_port.errors import InputError
from parser_port.parser import Parser
from tests import samples

PEOPLE = ["farmer", "baker", "pilot", "sailor"]
THINGS = ["fence", "wagon", "window"]
CLASSES = ["contradiction", "entailment", "neutral"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows = [
        {
            "premise": f"The {person} {verb} the {thing}.",
            "hypothesis": f"The {person} worked.",
            "label": CLASSES[number % 3],
        }
        for number, (person, verb, thing) in enumerate(
            itertools.product(PEOPLE, ["painted", "repaired"], THINGS)
        )
    ]
    return samples.write_rows(tmp_path_factory.mktemp("made") / "pairs.jsonl", rows)


def config(assets, data, **changes):
    changes = {"data__train": str(data), "syntax__parser": "bundled"} | changes
    return samples.tiny_config("da", assets, data__made_pairs=2.0, **changes)


def test_augment_is_balanced_seeded_and_cached(command, data, tmp_path, monkeypatch):
    output = tmp_path / "made.jsonl"
    assert command("augment", f"--data={data}", f"--output={output}", "--share=2").status == 0
    rows = samples.read_rows(output.read_text())
    assert len(rows) == 48
    assert list(rows[0]) == ["premise", "hypothesis", "label", "rule"]
    entailed, others = (
        collections.Counter((r["rule"], r["hypothesis"]) for r in rows if r["label"] == label)
        for label in ("entailment", "non-entailment")
    )
    assert entailed == others
    assert len({rule for rule, _ in entailed}) >= 12

    monkeypatch.setattr(Parser, "parse", None)
    assert command("augment", f"--data={data}", "--share=2").out == output.read_text()
    assert command("augment", f"--data={data}", "--share=2", "--seed=1").out != output.read_text()


def test_augment_says_what_it_cannot_make(command, data, assets, tmp_path):
    outcome = command("augment", f"--data={data}", f"--parser={assets / 'parser'}")
    assert (outcome.status, "has no nsubj" in outcome.err) == (1, True)
    assert "not 2400" in command("augment", f"--data={data}", "--share=100").err
    assert "would overwrite" in command("augment", f"--data={data}", f"--output={data}").err
    negated = [{"premise": "No tap leaks.", "hypothesis": "Is it wet?"}]
    source, output = samples.write_rows(tmp_path / "in.jsonl", negated), tmp_path / "out.jsonl"
    assert "No pair could" in command("augment", f"--data={source}", f"--output={output}").err
    assert not output.exists()


def test_training_adds_the_same_pairs_as_augment_and_keeps_three_classes(
    command, assets, data, tmp_path
):
    made_config = config(assets, data)
    results = nli_jax.train_and_evaluate(made_config, tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == results
    assert nli_jax.load(tmp_path).labels == CLASSES

    task = samples.task(made_config)
    made = samples.read_rows(command("augment", f"--data={data}", "--share=2").out)
    assert (results["train_count"], len(task.examples.buckets)) == (24, 24 + 48)
    trained_on = [(p.premise.text, p.hypothesis.text) for p in task._splits["train"][24:]]
    assert trained_on == [(row["premise"], row["hypothesis"]) for row in made]
    with pytest.raises(InputError, match="no one class"):
        task.examples_of("train")


def test_non_nli_classes_are_refused(assets, data):
    made_config = config(assets, data, data__labels="entailment=a,neutral=b,contradiction=c")
    with pytest.raises(InputError, match="classes are a, b, c"):
        samples.task(made_config)


@pytest.mark.parametrize(
    ("labels", "right"),
    [(CLASSES, [0, 2]), (["entailment", "neutral"], [1]), (["entailment", "non-entailment"], [1])],
)
def test_not_entailed_trains_the_sum_of_the_other_classes(labels, right):
    pairs = [Pair(Sentence("a"), Sentence("b"), gold) for gold in ("non-entailment", "entailment")]
    logits = np.random.default_rng(0).normal(size=(2, len(labels))).astype(np.float32)
    weights, entailed = np.arange(1.0, len(labels) + 1), labels.index("entailment")
    batch = Batch(*[None] * len(Batch._fields))._replace(targets=pair_targets(labels, pairs))
    losses = jax.jit(lambda values: pair_losses(lambda *_: values, batch, None, weights))(logits)
    probabilities = samples.softmax(logits)
    expected = [
        -weights[right].mean() * np.log(probabilities[0, right].sum()),
        -weights[entailed] * np.log(probabilities[1, entailed]),
    ]
    np.testing.assert_allclose(losses, expected, rtol=1e-5)


def augmented(command, tmp_path, sentences):
    rows = [{"premise": text, "hypothesis": text} for text in sentences]
    return command("augment", f"--data={samples.write_rows(tmp_path / 'in', rows)}", "--share=20")


FOREIGN = ["Le boulanger aide le pilote.", "Der Bauer malt den Zaun.", "Petani melihat kuda itu."]


def test_misspelt_negations_and_other_languages_are_filtered_out(command, tmp_path):
    negations = [f"The judge {no} like the clerk." for no in ("doesnt", "DIDNT", "did`nt", "can t")]
    usable = [
        "The farmer helped the baker.",
        "A man rides a bike.",
        "The sailor painted the fence.",
    ]
    made = augmented(command, tmp_path, [*negations, FOREIGN[0], *usable]).out
    assert all(word in made for word in ("farmer", "bike", "sailor"))
    assert "judge" not in made and "boulanger" not in made


def test_data_in_other_languages_is_refused(command, tmp_path):
    assert "English only" in augmented(command, tmp_path, [*FOREIGN, "The dog bit a man."]).err


def test_a_treebank_gives_more_sentences_and_a_changed_one_stops_a_resume(assets, data, tmp_path):
    words = ["The", "storm", "delayed", "the", "ferry", "."]
    lines = [f"{n}\t{word}\t_\t_\t_\t_\t{n - 1}\tdep\t_\t_\n" for n, word in enumerate(words, 1)]
    (treebank := tmp_path / "more.conllu").write_text("".join(lines))
    with_treebank = config(assets, data, data__made_from=str(treebank))
    with_treebank.data.made_pairs = 20.0
    assert "storm" in samples.task(with_treebank).pipeline.featurizer.vocabulary.entries
    before = start_digests(with_treebank.to_dict())
    treebank.write_text("".join(lines).replace("ferry", "train"))
    assert changed_fields(before, start_digests(with_treebank.to_dict())) == ["data.made_from"]
    with_treebank.data.made_pairs = 0.0
    with pytest.raises(nli_jax.InputError, match=r"set data\.made_pairs"):
        samples.task(with_treebank)
