"""Slices, macro-F1, calibration and `compare`, against counts and formulas."""

import csv
import json
import random
from html.parser import HTMLParser

import numpy as np
import pytest

import nli_jax
from tests import samples

C, E, N = CLASSES = ["contradiction", "entailment", "neutral"]


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def scores(*words):
        outcome = command(*words, "--output=-")
        return json.loads(outcome.out) if outcome.status == 0 else outcome.err

    return scores


@pytest.fixture
def write(tmp_path):
    return lambda name, rows: samples.write_rows(tmp_path / name, rows)


def random_rows(count, seed=0):
    draw = random.Random(seed)
    return [
        {
            "premise": "p",
            "hypothesis": f"h{number}",
            "label": draw.choice(CLASSES),
            "genre": draw.choice(["news", "fiction"]),
        }
        for number in range(count)
    ]


def guesses(rows, skill, seed):
    draw = random.Random(seed)
    return [{"label": r["label"] if draw.random() < skill else draw.choice(CLASSES)} for r in rows]


def right(rows, predicted):
    return np.array([a["label"] == b["label"] for a, b in zip(rows, predicted, strict=True)])


@pytest.mark.parametrize("flags", [[], ["--two_way"]])
def test_macro_f1_and_calibration_follow_their_formulas(run, write, flags):
    rows = random_rows(300)
    table = samples.softmax(np.random.default_rng(0).normal(0, 2, (300, 3)))
    write("data", rows)
    named = [dict(zip(CLASSES, part, strict=True)) for part in table]
    write(
        "predicted", [{"label": max(part, key=part.get), "probabilities": part} for part in named]
    )
    gold, predicted = np.array([CLASSES.index(row["label"]) for row in rows]), table.argmax(1)
    if flags:
        gold, predicted, table = (
            gold == 1,
            predicted == 1,
            np.stack([1 - table[:, 1], table[:, 1]], 1),
        )
    f1 = [
        2 * sum((gold == c) & (predicted == c)) / (sum(gold == c) + sum(predicted == c))
        for c in set(gold)
    ]
    confidence, error = table[np.arange(300), predicted.astype(int)], 0
    for low in range(15):
        if (inside := (confidence > low / 15) & (confidence <= (low + 1) / 15)).any():
            error += inside.mean() * abs(
                (gold == predicted)[inside].mean() - confidence[inside].mean()
            )
    scores = run("evaluate", "--data=data", "--predictions=predicted", *flags)
    assert [scores["macro_f1"], scores["calibration_error"]] == pytest.approx([np.mean(f1), error])


def test_a_class_that_never_occurs_does_not_lower_macro_f1(run, write):
    write("data", rows := [row for row in random_rows(30) if row["label"] != C])
    predicted = [dict.fromkeys(CLASSES, 0) | {row["label"]: 1} for row in rows]
    write(
        "predicted",
        [{"label": max(part, key=part.get), "probabilities": part} for part in predicted],
    )
    scores = run("evaluate", "--data=data", "--predictions=predicted", "--three_way")
    assert (scores["macro_f1"], scores["calibration_error"]) == (1, 0)


def test_a_column_slices_the_same_however_it_is_saved(run, write, tmp_path):
    rows = random_rows(7)
    write("predicted", guesses(rows, 0.5, 0))
    rows[0]["label"] = "-"
    write("data", [r | {"year": y} for r, y in zip(rows, [5, 10, 10, 9, 9, 9, None], strict=True)])
    with (tmp_path / "table").open("w", encoding="utf-8-sig", newline="") as file:
        years = ["5", "10.0", " 10", "9", "9.0", "9 ", ""]
        table = [[*row.values(), year] for row, year in zip(rows, years, strict=True)]
        csv.writer(file, delimiter=";").writerows([[*rows[0], "Year "], *table])
    hits = right(rows, guesses(random_rows(7), 0.5, 0))
    expected = {"9": hits[3:6], "10": hits[1:3], "(empty)": hits[6:]}
    for data in ("data", "table"):
        by = run("evaluate", f"--data={data}", "--predictions=predicted", "--by=year")["by"]
        assert by == {
            n: {"accuracy": part.mean(), "count": len(part)} for n, part in expected.items()
        }
        assert list(by) == list(expected)


def test_length_and_overlap(run, write):
    texts = [("The cat sat.", "the CAT!"), ("a " * 14, "b"), ("a " * 46, "a a a b"), ("a", "")]
    write("data", [{"premise": p, "hypothesis": h, "label": E} for p, h in texts])
    write("predicted", [{"label": label} for label in (E, N, N, E)])

    def by(name):
        found = run("evaluate", "--data=data", "--predictions=predicted", f"--by={name}")["by"]
        return [(value, *part.values()) for value, part in found.items()]

    assert by("length") == [("0-14 words", 1, 2), ("15-24 words", 0, 1), ("50+ words", 0, 1)]
    assert by("overlap") == [("0-24%", 0.5, 2), ("75-99%", 0, 1), ("100%", 1, 1)]
    assert by("label") == [(E, 0.5, 4)]


def test_an_unclear_slice_is_refused(run, write, tmp_path):
    write("data", random_rows(501))
    (tmp_path / "twice").write_text("premise,hypothesis,label,genre,genre\na,b,neutral,x,y\n")
    for data, by, message in [
        ("data", "genra", "takes one of: premise, hypothesis, label, genre, length, overlap"),
        ("data", "hypothesis", "501 values"),
        ("twice", "genre", "more than one column"),
    ]:
        assert message in run("evaluate", f"--data={data}", "--model=unread", f"--by={by}")


def test_compare_counts_and_has_the_normal_interval(run, write):
    write("data", rows := random_rows(600))
    write("a", before := guesses(rows, 0.4, 1))
    write("b", after := guesses(rows, 0.6, 2))
    scores = run("compare", "--data=data", "--baseline=a", "--candidate=b", "--by=genre")
    gain = right(rows, after).astype(int) - right(rows, before)
    genres = np.array([row["genre"] for row in rows])
    for found, part in [(scores, gain), *((s, gain[genres == n]) for n, s in scores["by"].items())]:
        assert (found["fixed"], found["broken"]) == (sum(part > 0), sum(part < 0))
        assert found["difference"] == pytest.approx(part.mean())
        reach = 1.96 * part.std() / len(part) ** 0.5
        assert found["interval"] == pytest.approx(
            [part.mean() - reach, part.mean() + reach], abs=0.007
        )


def test_compare_takes_means_over_seeds_and_their_spread(run, write):
    write("data", rows := random_rows(400))
    predicted = {
        n: guesses(rows, s, seed)
        for seed, (n, s) in enumerate(zip("abcd", [0.1, 0.9, 0.8, 0.3], strict=True))
    }
    a, b, c, d = (
        right(rows, predicted[name]) for name in predicted if write(name, predicted[name])
    )
    scores = run("compare", "--data=data", "--baseline=a,b", "--candidate=c,d")
    assert scores["fixed"] == (sum(c & ~a) + sum(d & ~b)) / 2
    assert scores["broken"] == (sum(a & ~c) + sum(b & ~d)) / 2
    assert scores["interval"][0] < -0.3 and scores["interval"][1] > 0.3
    scores = run("compare", "--data=data", "--baseline=a", "--candidate=c", "--candidate=d")
    assert scores["fixed"] == (sum(c & ~a) + sum(d & ~a)) / 2
    assert scores["difference"] == pytest.approx((scores["fixed"] - scores["broken"]) / 400)
    assert "twice" in run("compare", "--data=data", "--baseline=a,./a", "--candidate=c")
    assert "overwrite" in run("compare", "--data=data", "--baseline=a", "--candidate=c", "--html=a")
    assert "no model at e" in run("compare", "--data=data", "--baseline=a", "--candidate=e")


def test_a_two_way_side_makes_both_two_way(run, write):
    write("data", rows := random_rows(60))
    write("three", [{"label": {C: N, N: C, E: E}[row["label"]]} for row in rows])
    write("two", [{"label": E if row["label"] == E else "not_entailment"} for row in rows])
    scores = run("compare", "--data=data", "--baseline=three", "--candidate=two")
    assert (scores["baseline"], scores["difference"], scores["merged"]) == (1, 0, [C, N])


def test_a_model_a_workdir_and_its_predictions_are_alike(run, trained, assets):
    workdir = trained("da")
    sides = (
        f"--baseline={workdir}",
        f"--candidate={workdir / 'model'},{workdir}/predictions/test.jsonl",
    )
    scores = run("compare", f"--data={assets / 'test.jsonl'}", *sides)
    expected = nli_jax.train_and_evaluate(samples.tiny_config("da", assets), workdir)["test"]
    assert (scores["baseline"], scores["fixed"], scores["broken"]) == (expected["accuracy"], 0, 0)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def test_the_page_has_each_changed_pair_as_text(run, write, tmp_path):
    hostile = '</p><script>alert(1)</script> <img src="x"> &amp; é'
    rows = [r | dict.fromkeys(("premise", "hypothesis", "genre"), hostile) for r in random_rows(40)]
    write("data", rows)
    write("a", guesses(rows, 0.5, 1))
    write("b", guesses(rows, 0.5, 2))
    words = ["--data=data", "--baseline=a", "--candidate=b", "--by=genre", "--html=page"]
    scores, page = run("compare", *words), Page(tmp_path / "page")
    kinds = [attributes["class"] for tag, attributes in page.tags if tag == "article"]
    assert [kinds.count(kind) for kind in ("fixed", "broken")] == [
        scores["fixed"],
        scores["broken"],
    ]
    assert page.text.count(hostile) == 3 * len(kinds) + 2
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
