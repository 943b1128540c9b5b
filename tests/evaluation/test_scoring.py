"""Predictions from a file score as the model that made them does, or the cause is named."""

import csv
import json
import random

import numpy as np
import pytest

from nli_jax import Predictor
from tests import samples

C, E, N, NOT = "contradiction", "entailment", "neutral", "non-entailment"
GOLD = [E, N, C, E]


class Scripted(Predictor):
    """A model whose prediction depends on the hypothesis alone."""

    labels = None

    def __init__(self, labels):
        self.labels = labels

    def stream(self, pairs):
        return ((pair, self.prediction(logits)) for pair, logits in self.score(pairs))

    def score(self, pairs, cache=False):
        for pair in pairs:
            draw = random.Random(pair.hypothesis.text)
            yield pair, np.log(samples.softmax(np.array([draw.gauss() for _ in self.labels])))


@pytest.fixture
def evaluate(command, tmp_path):
    """Scores the text of a predictions file. The data's ids are w, x, y, z unless given."""

    def run(predicted, *flags, gold=GOLD, ids="wxyz", key="id"):
        rows = [
            {key: value, "premise": "Rain fell.", "hypothesis": f"Claim {n}.", "label": label}
            for n, (value, label) in enumerate(zip(ids, gold, strict=False))
        ]
        (tmp_path / "predicted").write_text(predicted)
        data = samples.write_rows(tmp_path / "data", rows)
        words = [f"--predictions={tmp_path / 'predicted'}", f"--data={data}", "--output=-", *flags]
        outcome = command("evaluate", *words)
        return json.loads(outcome.out or "{}"), outcome.err

    return run


def table(header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows]).strip() + "\n"


@pytest.mark.parametrize(
    ("classes", "gold"),
    [
        ([C, E, N], [C, E, N]),
        ([N, E, C], [E, N]),
        ([C, E, N], [E, NOT]),
        ([C, E, N], ["e", "n", "c"]),
        ([E, N], [C, E, N]),
        ([E, C], [C, E, N]),
        ([NOT, E], [E, N]),
        (["SUPPORTS", "REFUTES"], [E, C]),
        (["+", "-2", "=a", "-1"], ["+", "-2"]),
    ],
    ids=str,
)
def test_every_format_scores_as_its_model(classes, gold, command, tmp_path, monkeypatch):
    monkeypatch.setattr("nli_jax.cli.flags.load_model", lambda *_: Scripted(classes))
    draw, data, predicted = (
        random.Random(str(classes + gold)),
        tmp_path / "data",
        tmp_path / "predicted",
    )
    forms = (
        ["jsonl", "csv", "tsv"] + ["hans"] * (E in classes) + ["mnli", "glue"] * (len(classes) == 3)
    )

    def scores(*words):
        words += ("--two_way",) * (gold == [E, N])  # These labels do not say so.
        outcome = command("evaluate", *words, f"--data={data}", "--output=-")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    def text(number):
        return "A " + "".join(draw.choices('ab "\t,;\né', k=5)) + f" {number}"

    for ids in (
        draw.sample(range(12), 12),
        [None] * 12,
        "aabbccddeeff",
        [f"-{n}=" for n in range(12)],
    ):
        labels = [*gold, "-", *draw.choices(gold, k=12)]
        rows = [
            {"idx": value, "premise": text(n), "hypothesis": text(n), "label": labels[n]}
            for n, value in enumerate(ids)
        ]
        samples.write_rows(data, rows)
        for form in forms:
            command(
                "predict",
                "--model=m",
                f"--input={data}",
                f"--output={predicted}",
                f"--format={form}",
            )
            # That format has already merged two classes.
            expected = scores("--model=m", *["--two_way"] * (form == "hans"))
            # GLUE's row numbers could be the data's shuffled ids.
            found = scores(f"--predictions={predicted}", *["--match=position"] * (form == "glue"))
            same = expected if form in forms[:3] else ("accuracy", "count", "left_out", "interval")
            assert {key: found[key] for key in same} == {key: expected[key] for key in same}
            assert (found["count"], found["left_out"]) == (11, 1)


@pytest.mark.parametrize(
    "header",
    ["id,label,prediction", "id,label,y_pred", "id,gold_label,label", "id,true label,output"],
)
def test_the_gold_column_is_not_scored_against_itself(header, evaluate):
    assert evaluate(table(header, "wxyz", GOLD, [E, C, N, N]))[0]["accuracy"] == 0.25


@pytest.mark.parametrize(
    ("predicted", "flag"),
    [
        (table("id,y_true,y_hat", "wxyz", GOLD, [1, 0, 0, 2]), "--prediction_labels"),
        (table("id,label,guess", "wxyz", GOLD, [1, 0, 0, 2]), "--prediction_columns"),
        (table("id,y_true,score", "wxyz", GOLD, [0.5] * 4), "--prediction_columns"),
        (table("id,target", "wxyz", GOLD), "--prediction_columns"),
        (table("premise,hypothesis,label", "abcd", "efgh", GOLD), "--prediction_columns"),
        (table("premise,hypothesis,prediction", "abcd", "efgh", GOLD), "--match"),
        (table("example_id,prediction", "zyxw", GOLD), "--match"),
        (table("row,prediction", "zyxw", GOLD), "--match"),
        (table(",prediction", [2, 0, 3, 1], GOLD), "--match"),
        (table("id,prediction", range(4), GOLD), "--match"),
    ],
    ids=lambda value: value.partition("\n")[0],
)
def test_a_file_that_could_give_a_wrong_score_is_refused(predicted, flag, evaluate):
    scores, err = evaluate(predicted)
    assert not scores and flag in err


def test_two_columns_that_could_be_the_predictions_need_a_choice(evaluate):
    predicted = table("id,label,roberta", "wxyz", GOLD, [E, C, N, N])
    assert "--prediction_columns" in evaluate(predicted)[1]
    assert evaluate(predicted, "--prediction_columns=label=roberta")[0]["accuracy"] == 0.25
    assert evaluate(predicted, "--prediction_columns=label=3")[0]["accuracy"] == 0.25


@pytest.mark.parametrize(
    ("predicted", "flags", "accuracy", "match"),
    [
        (table("index,prediction", range(4), GOLD), [], None, None),
        (table("index,prediction", range(4), GOLD), ["--match=id"], 0.5, "id"),
        (table("id,prediction", range(4), GOLD), [], None, None),
        (table("id,prediction", range(4), GOLD), ["--match=position"], 1, "position"),
        (table("", GOLD), [], 1, "position"),
        (table("prediction", GOLD), [], 1, "position"),
        (table(",0", range(4), GOLD), ["--match=position"], 1, "position"),
        (table("", [0, 2, 1, 3], GOLD), [], 1, "id"),
        ("".join(json.dumps({"label": x}) + "\n" for x in GOLD), [], 1, "position"),
    ],
)
def test_row_numbers_are_not_ids(predicted, flags, accuracy, match, evaluate):
    scores, err = evaluate(predicted, *flags, ids=[0, 2, 1, 3], key="idx")
    assert (scores.get("accuracy"), scores.get("matched_by")) == (accuracy, match)
    assert ("--match=id or --match=position" in err) == (match is None)


def test_rows_by_position_may_skip_the_unlabelled_pairs_but_no_others(evaluate):
    gold = [E, "-", C, N]
    assert evaluate(table("", [E, E, C, N]), gold=gold)[0]["accuracy"] == 1
    assert evaluate(table("", [E, C, N]), gold=gold)[0]["accuracy"] == 1
    assert "2 predictions for 4 pairs" in evaluate(table("", [E, C]), gold=gold)[1]


def test_predictions_of_the_same_pairs_in_another_order_are_refused(evaluate):
    claims = [f"Claim {n}." for n in (1, 0, 2, 3)]
    predicted = table("id,premise,hypothesis,prediction", "wxyz", ["Rain fell."] * 4, claims, GOLD)
    assert "different orders" in evaluate(predicted)[1]


def test_data_without_a_contradiction_is_merged_only_if_known_as_two_way(evaluate):
    predicted, gold = table("id,label", "wxyz", [E, C, N, C]), [E, N, N, N]
    scores, err = evaluate(predicted, gold=gold)
    assert not scores and "--two_way" in err and "--three_way" in err
    for scores, _ in (
        evaluate(predicted, "--two_way", gold=gold),
        evaluate(predicted, gold=["entails", N, N, N]),
    ):
        assert (scores["accuracy"], scores["merged"]) == (1, [C, N])
    scores, err = evaluate(predicted, "--three_way", gold=gold)
    assert scores["accuracy"] == 0.5
    assert "merged" not in scores and "two-way" not in err
    assert evaluate(predicted)[0]["accuracy"] == 0.25
    assert evaluate(predicted, "--two_way")[0]["accuracy"] == 0.75
    assert "3-way" in evaluate(predicted, "--three_way", gold=[E, NOT, E, E])[1]


def test_each_file_can_have_its_own_order_of_numbers(evaluate):
    flags = [f"--labels={E},{N},{C}", f"--prediction_labels={C},{E},{N}"]
    assert evaluate(table("", [1, 2, 0, 1]), *flags, gold=[0, 1, 2, 0])[0]["accuracy"] == 1


def test_renaming_the_datas_labels_leaves_named_predictions_alone(evaluate):
    assert evaluate(table("", GOLD), f"--labels={N}={C}")[0]["accuracy"] == 0.75
    assert evaluate(table("", [0, 1, 1, 0]), f"--labels={E},{N},{C}")[0]["accuracy"] == 0.75


def test_a_stray_prediction_is_refused_by_name_until_it_is_named(evaluate):
    predicted = table("id,label", "wxyz", [E, N, "dunno", E])
    scores, err = evaluate(predicted)
    assert not scores and "'dunno'" in err
    assert evaluate(predicted, f"--prediction_labels=dunno={C}")[0]["accuracy"] == 1


def test_minus_one_is_left_out_with_a_warning_or_named(evaluate):
    predicted, gold = table("id,label", "wxyz", GOLD), [1, 0, -1, 1]
    scores, err = evaluate(predicted, f"--labels={N},{E}", gold=gold)
    assert (scores["count"], scores["left_out"]) == (3, 1)
    assert "Left out 1" in err
    assert "--labels=-1=" in evaluate(predicted, f"--labels=1={E},0={N}", gold=gold)[1]
    assert evaluate(predicted, f"--labels=1={E},0={N},-1=-", gold=gold)[0]["count"] == 3
    scores, _ = evaluate(predicted, f"--labels=1={E},0={N},-1={C}", gold=gold)
    assert (scores["count"], scores["accuracy"]) == (4, 1)
    assert "hidden" in evaluate(predicted, gold=[-1] * 4)[1]


@pytest.mark.parametrize("gold", ["ence", ["SUPPORTS", "NOT ENOUGH INFO", "REFUTES", "SUPPORTS"]])
def test_the_usual_sets_spellings_are_known(gold, evaluate):
    assert evaluate(table("", [E, N, C, N]), gold=gold)[0]["accuracy"] == 0.75
    assert evaluate(table("", gold))[0]["accuracy"] == 1


def test_a_letter_among_other_labels_is_just_a_letter(evaluate):
    assert list(evaluate(table("", "ynnn"), gold="ynny")[0]["classes"]) == ["n", "y"]


def test_the_loss_of_a_file_is_that_of_its_probabilities(evaluate):
    header = f"id,label,probability_{E},probability_{N}"
    scores, _ = evaluate(table(header, "wxyz", [E] * 4, [0.75] * 4, [0.25] * 4))
    assert scores["loss"] == pytest.approx(-np.log([0.75, 0.25]).mean())


def test_a_run_records_what_it_merged_and_left_out(assets, command, tmp_path):
    train, test = samples.rows(9, 0), samples.rows(6, 1)
    test[0]["label"], test[1]["label"] = "-", C
    with (tmp_path / "train").open("w", encoding="cp1251", newline="") as file:
        rows = ([r["premise"], "Да", r["label"][0]] for r in train)
        csv.writer(file).writerows([["premise", "hypothesis", "label"], *rows])
    outcome = command(
        *("--config=majority", f"--workdir={tmp_path / 'run'}", "--config.data.encoding=cp1251"),
        f"--config.data.train={tmp_path / 'train'}",
        f"--config.data.dev={assets / 'dev.jsonl'}",
        f"--config.data.test={samples.write_rows(tmp_path / 'test', test)}",
    )
    results = json.loads(outcome.out)
    assert results["dev"].keys() == {"accuracy", "loss", "count"}
    assert results["test"].items() >= {"accuracy": 0.4, "left_out": 1, "merged": [C, N]}.items()
    assert "test is scored two-way" in outcome.err and "Left out 1" in outcome.err
    assert "да" in json.loads((tmp_path / "run/model/words.json").read_text())["vocabulary"]


@pytest.mark.parametrize("predicted", [[E, N, C, N], [E, NOT, NOT, NOT]])
def test_data_that_mixes_two_and_three_classes_is_scored_two_way(predicted, evaluate):
    assert evaluate(table("", predicted), gold=[E, NOT, N, C])[0]["accuracy"] == 1


def test_glues_row_numbers_stand_for_pairs_that_have_other_ids(evaluate):
    scores, _ = evaluate(table("index,label", range(4), GOLD))
    assert (scores["accuracy"], scores["matched_by"]) == (1, "position")


def test_probabilities_go_by_name_and_scores_of_another_kind_give_no_loss(evaluate):
    def loss(first, second, *flags):
        rows = [{"label": E, "probabilities": value} for value in (first, second)]
        return evaluate("\n".join(map(json.dumps, rows)), *flags, gold=[E, N])[0].get("loss")

    assert loss({E: 0.5, N: 0.5}, {N: 0.25, E: 0.75}) == pytest.approx(1.5 * np.log(2))
    assert loss({E: 3.0, N: 1.0}, {E: 2.0, N: 0.5}) is None
    parts = {E: 0.5, "maybe": 0.25, "unsure": 0.25}
    assert loss(parts, parts, f"--prediction_labels=maybe={N},unsure={N}") == np.log(2)


def test_the_datas_encoding_is_not_that_of_its_predictions(command, tmp_path):
    (tmp_path / "data").write_text(f"id,premise,hypothesis,label\nИя,a,b,{E}\n", encoding="cp1251")
    (tmp_path / "predicted").write_text(f"id,label\nИя,{E}\n", encoding="utf-8")
    words = [f"--predictions={tmp_path / 'predicted'}", f"--data={tmp_path / 'data'}"]
    assert "accuracy 1.0000" in command("evaluate", *words, "--encoding=cp1251").out


@pytest.mark.parametrize("predicted", [",,,\n", '""\n'])
def test_a_file_of_empty_cells_is_refused(predicted, evaluate):
    scores, err = evaluate(predicted)
    assert not scores and "error: " in err


def test_numbered_labels_may_have_leading_zeros(evaluate):
    gold = ["00", "01", "02", "0"]
    assert evaluate(table("", GOLD), f"--labels={E},{N},{C}", gold=gold)[0]["accuracy"] == 1
