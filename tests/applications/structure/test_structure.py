"""--structure with the bundled parser and tree model, on a model that goes by word overlap."""

import csv
import json
import random

import numpy as np
import pytest

import nli_jax
import nli_jax.scoring  # If a test imported it first, it would keep the fake `load` of `run`.
from nli_jax import InputError
from nli_jax.applications.grounding import long_premises
from nli_jax.applications.structure import candidates, tree_model
from nli_jax.applications.structure.corrector import Corrector
from nli_jax.data.pairs import words_of
from tests import samples
from tests.applications.grounding.test_check import WordCounter

PILOT = "The pilot behind the mechanic laughed.", "The mechanic laughed."
FRUIT = "No pupil ate fruit.", "No pupil ate fresh fruit."
WIDER = {"poodle": "dog", "flowers": "plants"}


class Shallow(nli_jax.Predictor):
    """Predicts entailment if the premise has each word of the hypothesis, or a narrower one."""

    def __init__(self, structure=True, labels=("contradiction", "entailment", "neutral")):
        self.pipeline, self._labels = WordCounter(), labels
        self.corrector = Corrector(self) if structure else None
        long_premises._results[self] = True

    labels = property(lambda self: list(self._labels))

    def score(self, pairs, cache=False):
        return super().score(pairs) if self.corrector else self.stream_logits(pairs)

    def stream_logits(self, pairs, pipeline=None):
        for pair in pairs:
            premise, hypothesis = (set(words_of(sentence.text)) for sentence in pair.sentences)
            entails = hypothesis - {"a", "an"} <= premise | set(map(WIDER.get, premise))
            # Contradiction comes second, so a careless veto would leave it on top.
            by_label = {"entailment": 4.0 if entails else -4.0, "contradiction": 0.0}
            yield pair, np.array([by_label.get(label, -1.0) for label in self._labels], np.float32)


OVERTURNED = [
    (*PILOT, False, "it is 'pilot', and not 'mechanic', that is the subject of 'laughed'"),
    (*map(str.lower, PILOT), False, "'pilot'"),
    (*map(str.upper, PILOT), False, "'PILOT'"),
    ("The dog that chased the cat barked.", "The cat barked.", False, "'dog'"),
    ("The cook was called by the nurse.", "The cook called the nurse.", False, "'nurse'"),
    ("If it rains, the match ends.", "It rains.", False, "Because of 'if'"),
    ("She believes that the driver fled.", "The driver fled.", False, "Because of 'believes'"),
    ("Before she painted a man in the hall was singing.", "She painted a man.", False, "goes on"),
    ("Perhaps the driver fled.", "The driver fled.", False, "Because of 'perhaps'"),
    (f"It was late. {PILOT[0]} Rain fell.", PILOT[1], False, "'pilot'"),
    (*FRUIT, True, "Under 'no', a phrase can be narrowed but not widened, and adding 'fresh'"),
    (*FRUIT[::-1], False, "dropping 'fresh' widens it"),
    ("Every dog barked.", "Every poodle barked.", True, "replacing 'dog' with 'poodle' narrows"),
    ("Every poodle barked.", "Every dog barked.", False, "replacing 'poodle' with 'dog' widens"),
    ("She doesn\u2019t own a car.", "She doesn\u2019t own a red car.", True, "Under 'not'"),
    ("She doesnt own a car.", "She does not own a red car.", True, "Under 'not'"),
    ("He left without a coat.", "He left without a warm coat.", True, "Under 'without'"),
    ("Exactly three small dogs barked.", "Exactly three dogs barked.", False, "neither widened"),
    ("She bought apples or pears.", "She bought apples.", False, "dropping 'or pears' narrows"),
]
LEFT_ALONE = [
    (PILOT[0], "The pilot laughed."),
    (f"{PILOT[0]} Then the mechanic laughed too.", PILOT[1]),
    ("She knows that the driver fled.", "The driver fled."),
    ("Police said the driver fled.", "The driver fled."),
    ("She did not buy apples or pears.", "She did not buy apples."),
    ("Ann met Bob.", "Bob met Ann."),
    ("The cook broke the vase.", "The vase broke."),
    ("Two of the students passed.", "Students passed."),
    ("She bought apples, pears and plums.", "She bought pears."),
    ("She did not sign the new lease.", "She did not sign the lease."),
    ("The tall man did not leave.", "The man did not leave."),
    ("The man does not own a dog.", "The man does not own a cat."),
    ("The dog did not bark.", "The dog did bark."),
    ("He is not a doctor.", "He is not a fake doctor."),
    ("She does not like cats.", "She does not like cats and dogs."),
    ("You may have tea or coffee.", "You may have tea."),
    ("A man with no hat rides a red bike.", "A man with no hat rides a bike."),
    ("There is no doubt that he owns a red car.", "There is no doubt that he owns a car."),
    ("Did no pupil eat fresh fruit?", "Did no pupil eat fruit?"),
    ("Der Pilot hinter dem Mechaniker lachte.", "Der Mechaniker lachte."),
    ("El perro no come carne fresca.", "El perro no come carne."),
    ("No hay pan fresco.", "No hay pan."),
    ("Hij is in de tuin van de man.", "De man is in de tuin."),
    ("Anna sah Tom.", "Tom sah Anna."),
    ("", ""),
    ("no " * 5000, "no no"),
]


def test_wrong_answers_are_overturned_with_a_reason():
    pairs = [case[:2] for case in OVERTURNED]
    both = zip(Shallow(False).predict(pairs), Shallow().predict(pairs), strict=True)
    for (*pair, entails, reason), (before, after) in zip(OVERTURNED, both, strict=True):
        assert (before.label == "entailment") != entails, pair
        assert after.label == ("entailment" if entails else "neutral"), pair
        assert reason in after.reason and after.reason.endswith(".")
        assert sum(after.probabilities.values()) == pytest.approx(1)
        assert after.probabilities["contradiction"] < before.probabilities["contradiction"]
        logits = np.array(list(after.logits.values()))
        assert samples.softmax(logits) == pytest.approx(list(after.probabilities.values()))


def test_other_answers_keep_every_digit():
    both = zip(Shallow(False).predict(LEFT_ALONE), Shallow().predict(LEFT_ALONE), strict=True)
    for pair, (before, after) in zip(LEFT_ALONE, both, strict=True):
        assert after == before and after.logits == before.logits, pair


def test_any_jumble_of_words_gets_a_sound_answer_that_its_neighbours_do_not_change():
    words = [
        "no",
        "not",
        "every",
        "if",
        "or",
        "and",
        "the",
        "a",
        ",",
        "dog",
        "cat",
        "saw",
        "ran",
        "that",
        "only",
        "two",
        "most",
        "without",
        "at",
        "all",
    ]
    rng, pairs = random.Random(0), []
    for _ in range(300):
        premise = rng.choices(words, k=rng.randint(1, 9))
        start, stop = sorted(rng.choices(range(len(premise) + 1), k=2))
        edited = [*premise[:start], *rng.choices(words, k=rng.randint(0, 2)), *premise[stop:]]
        pairs.append(rng.sample([" ".join(premise), " ".join(edited)], 2))
    before, after = Shallow(False).predict(pairs), Shallow().predict(pairs)
    assert sum(bool(found.reason) for found in after) > 5
    for old, new in zip(before, after, strict=True):
        assert new == old or (new.reason and new.label not in (old.label, "contradiction"))
        assert sum(new.probabilities.values()) == pytest.approx(1)
    assert [p.label for p in Shallow().predict(pairs[::-1])] == [p.label for p in after][::-1]


def test_pairs_that_cannot_change_are_not_parsed(monkeypatch):
    monkeypatch.setattr(candidates, "tokenize", None)
    pairs = [("A dog runs.", "An animal moves."), ("Nobody came.", "The hall stayed empty.")]
    assert Shallow().predict(pairs) == Shallow(False).predict(pairs)


@pytest.mark.parametrize("other", ["neutral", "non-entailment"])
def test_a_two_way_model_gets_its_other_class(other):
    assert Shallow(labels=("entailment", other)).predict([PILOT])[0].label == other


@pytest.mark.parametrize("labels", [("entailment", "contradiction"), ("spam", "ham")])
def test_a_model_with_no_class_for_not_entailed_is_refused(labels):
    with pytest.raises(InputError, match="with the class"):
        Shallow(labels=labels)


@pytest.fixture
def run(command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nli_jax.loading.find_folder", lambda _: tmp_path)
    monkeypatch.setattr("nli_jax.loading.load", lambda *_, structure, **__: Shallow(structure))
    monkeypatch.setattr("nli_jax.experiments.identity.require_seeds", lambda _: None)
    rows = [(*PILOT, "non-entailment"), (*FRUIT, "entailment"), (*LEFT_ALONE[0], "entailment")]
    names = "premise", "hypothesis", "label"
    samples.write_rows(tmp_path / "pairs.jsonl", [dict(zip(names, r, strict=True)) for r in rows])

    def run(*words):
        outcome = command(*words)
        assert outcome.status == 0, outcome.err
        return outcome.out

    return run


def test_predict_has_a_reason_only_under_the_flag(run, tmp_path):
    predict = "predict", "--model=m", "--input=pairs.jsonl"
    assert not any("reason" in row for row in samples.read_rows(run(*predict)))
    reasons = [row["reason"] for row in samples.read_rows(run(*predict, "--structure"))]
    assert [bool(reason) for reason in reasons] == [True, True, False] and reasons[2] is None
    run(*predict, "--structure", "--output=out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["reason"] or None for row in rows] == reasons
    scores = run("evaluate", "--predictions=out.csv", "--data=pairs.jsonl", "--output=-")
    assert json.loads(scores)["accuracy"] == 1


def test_evaluate_and_compare_score_the_corrected_answers(run):
    data = "--data=pairs.jsonl", "--output=-", "--structure"
    assert json.loads(run("evaluate", "--model=m", *data))["accuracy"] == 1
    scores = json.loads(run("compare", "--baseline=m", "--candidate=m", *data))
    assert (scores["fixed"], scores["broken"], scores["candidate"]) == (2, 0, 1)


def test_check_gives_the_reason_for_each_sentence(run, tmp_path):
    row = {"answer": f"{PILOT[1]} Rain fell.", "contexts": [f"Rain fell. {PILOT[0]}"]}
    samples.write_rows(tmp_path / "answers.jsonl", [row])
    check = "check", "--model=m", "--input=answers.jsonl"
    assert json.loads(run(*check))["label"] == "supported"
    first, second = json.loads(run(*check, "--structure", "--html=page.html"))["sentences"]
    assert first["label"] == "unsupported" and "'pilot'" in first["reason"]
    assert second["label"] == "supported" and second["reason"] is None
    assert "is the subject of" in (tmp_path / "page.html").read_text()
    (verdict,) = Shallow().check(row["contexts"][0], PILOT[1])
    assert (verdict.label, verdict.reason) == ("neutral", first["reason"])


@pytest.mark.parametrize(
    ("pair", "shown"), [(FRUIT, "adding 'fresh'"), (("No <b>$dog$", ""), "no cause to change")]
)
def test_explain_draws_the_reason_and_the_polarity(run, tmp_path, pair, shown):
    texts = f"--premise={pair[0]}", f"--hypothesis={pair[1]}"
    run("predict", "--model=m", *texts, "--structure", "--explain=pair.svg")
    picture = (tmp_path / "pair.svg").read_text(encoding="utf-8")
    assert shown in picture and ">↑<" in picture and "<b>" not in picture
    assert (">↓<" in picture) or pair != FRUIT


def test_load_takes_the_option_for_a_real_model(trained):
    model = nli_jax.load(trained("da"), structure=True)
    proof, veto = model.predict([FRUIT, FRUIT[::-1]])
    assert (proof.label, veto.label) == ("entailment", "neutral")


def test_a_trained_tree_model_gives_the_same_logits_once_bundled(assets, tmp_path):
    config = samples.tiny_config("tree_bundled", assets, vectors="random")
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    tree_model.bundle(tmp_path / "run/model", tmp_path)
    whole, pair = nli_jax.load(tmp_path / "run"), ("the cat sees a yak", "a cat sees")
    parser = whole.pipeline.parser
    (odds,) = tree_model.TreeModel(parser, tmp_path).log_odds([tuple(parser.parse(pair))])
    logits = whole.predict([pair])[0].logits
    assert odds == pytest.approx(logits["entailment"] - logits["neutral"], abs=1e-5)


def test_the_bundled_files_are_small():
    assert 0 < sum(file.stat().st_size for file in tree_model.BUNDLED.iterdir()) < 5e6


@samples.needs_hub
def test_the_readmes_checkpoint_is_corrected():
    name = "cross-encoder/nli-MiniLM2-L6-H768"
    pairs = [PILOT, FRUIT, ("Every poodle barked.", "Every dog barked.")]
    before, after = (nli_jax.load(name, structure=on).predict(pairs) for on in (False, True))
    assert [found.label for found in before] == ["entailment", "neutral", "entailment"]
    assert [found.label for found in after] == ["neutral", "entailment", "neutral"]
