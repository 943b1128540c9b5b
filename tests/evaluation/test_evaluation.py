import csv
import io
import json

import numpy as np
import pytest

from nli_jax import InputError, Prediction
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.evaluation import metrics
from nli_jax.evaluation.alignment import aligned_predictions
from nli_jax.evaluation.intervals import Outcomes, accuracy_interval
from nli_jax.evaluation.scores import full_scores as scores_of
from nli_jax.evaluation.tables import Scores
from nli_jax.inference.prediction_files import write_predictions
from tests import samples
from tests.samples import SHARED

THREE = C, E, N = ["contradiction", "entailment", "neutral"]


def pairs_of(labels):
    return [
        Pair(Sentence("p"), Sentence(f"h{n}"), label, f"ex{n}") for n, label in enumerate(labels)
    ]


def full_scores(pairs, predicted, classes):
    names = metrics.compare_labels(classes, [pair.label for pair in pairs])
    return scores_of(pairs, metrics.Predictions(classes, predicted), names)


def test_class_scores_equal_a_hand_count():
    scores = full_scores(pairs_of([E, E, E, N, N, C]), [E, E, N, N, E, E], THREE)
    assert scores["confusion"] == {
        C: {C: 0, E: 1, N: 0},
        E: {C: 0, E: 2, N: 1},
        N: {C: 0, E: 1, N: 1},
    }
    assert scores["classes"][E] == pytest.approx(
        {"precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7, "count": 3}
    )
    assert scores["classes"][C] == {"precision": 0, "recall": 0, "f1": 0, "count": 1}
    assert "entailment 0.5000 0.6667 0.5714 3" in " ".join(str(Scores(scores)).split())


def test_a_class_that_is_never_predicted_is_reported(caplog):
    full_scores(pairs_of([E, N]), [E, N], [E, N])
    assert not caplog.text
    full_scores(pairs_of([E, N]), [N, N], [E, N])
    assert "entailment is never predicted" in caplog.text


def test_labels_are_matched_by_name_whatever_their_order():
    scores = np.log([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7], [0.1, 0.8, 0.1]])
    assert metrics.score(scores, THREE, [C, N, E]) == metrics.score(
        scores[:, ::-1], THREE[::-1], [C, N, E]
    )
    assert metrics.score(scores, THREE, [C, N, E])["accuracy"] == 1


@pytest.mark.parametrize("other", [N, "non-entailment"])
def test_a_three_way_model_on_two_way_data_takes_its_top_class_and_then_merges(other):
    scores = metrics.score(np.log([[0.3, 0.4, 0.3], [0.6, 0.3, 0.1]]), THREE, [E, other], 2)
    assert scores == pytest.approx({"accuracy": 1, "loss": -np.log([0.4, 0.7]).mean(), "count": 2})


def test_a_two_way_model_on_three_way_data_is_scored_two_way():
    scores = full_scores(pairs_of([C, N, E, C]), [N, N, E, E], [E, N])
    assert (scores["accuracy"], list(scores["classes"])) == (0.75, [E, "non-entailment"])


def test_the_interval_is_wilsons_for_independent_pairs():
    found = accuracy_interval(Outcomes(np.arange(100) < 81, np.arange(100)))
    assert found["interval"] == pytest.approx([0.7222, 0.8749], abs=1e-4)


def test_the_interval_widens_where_pairs_share_a_hypothesis():
    groups = np.arange(4000) // 10
    low, high = accuracy_interval(Outcomes(groups % 2 == 0, groups))["interval"]
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt(0.25 / 400), rel=0.08)


def test_csv_output_keeps_text_as_text(tmp_path):
    pair = Pair(Sentence('=HYPERLINK("x"), a\rb'), Sentence("-5 °C"), id="@me")
    write_predictions([(pair, Prediction(E, {E: 0.75, N: 0.25}))], [E, N], tmp_path / "out.CSV")
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.CSV").read_text("utf-8")))
    assert list(row.values()) == ["'@me", '\'=HYPERLINK("x"), a\nb', "'-5 °C", E, "0.75", "0.25"]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("hans", "pairID,gold_label\nex0,non-entailment\nex1,entailment\n"),
        ("mnli", "pairID,gold_label\nex0,contradiction\nex1,entailment\n"),
        ("glue", "index\tprediction\n0\tcontradiction\n1\tentailment\n"),
    ],
)
def test_benchmark_formats(form, text, tmp_path):
    predicted = [(pair, Prediction(pair.label, {})) for pair in pairs_of([C, E])]
    write_predictions(predicted, THREE, tmp_path / "out", form)
    assert (tmp_path / "out").read_text() == text
    with pytest.raises(InputError, match="cannot fill"):
        write_predictions(predicted, ["0", "1"], tmp_path / "out", form)


@pytest.mark.parametrize("form", ["jsonl", "csv", "tsv", "hans"])
def test_written_predictions_score_as_the_model_does(form, trained, command, tmp_path):
    rows = [row | {"id": f"={n}"} for n, row in enumerate(samples.rows(9, 0))]
    rows[2]["label"] = "-"
    data, out = samples.write_rows(tmp_path / "data", rows), tmp_path / "out"
    command(
        "predict",
        f"--model={trained('da')}",
        f"--input={data}",
        f"--output={out}",
        f"--format={form}",
    )
    assert len(out.read_text().splitlines()) == 9 + (form != "jsonl")
    of_model, of_file = (
        json.loads(command("evaluate", source, f"--data={data}", "--output=-").out)
        for source in (f"--model={trained('da')}", f"--predictions={out}")
    )
    assert (of_file["accuracy"], of_file["count"]) == (of_model["accuracy"], 8)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("b,neutral\na,entailment", "accuracy 1.0000"),
        ("a,entailment", "no prediction for 1 pair(s), first b"),
        ("a,entailment\nb,neutral\nc,neutral", "such as c"),
        ("a,entailment\na,neutral", "Ids repeat"),
        ("a,0\nb,1", "--labels"),
    ],
)
def test_predictions_are_matched_by_id(lines, message, command, tmp_path):
    rows = [row | {"id": key} for row, key in zip(samples.rows(2, 0), "ab", strict=True)]
    (tmp_path / "predicted").write_text(f"pairID,gold_label\n{lines}\n")
    data = samples.write_rows(tmp_path / "data", rows)
    outcome = command("evaluate", f"--predictions={tmp_path / 'predicted'}", f"--data={data}")
    assert message in outcome.out + outcome.err


def test_ids_that_were_saved_as_floats_still_match(tmp_path):
    (tmp_path / "predicted").write_text(
        "id,label\n10.0,neutral\n1.5,contradiction\n1.00,entailment\n"
    )
    pairs = [Pair(Sentence("a"), Sentence("b"), "neutral", key) for key in (1, "1.5", "10")]
    assert aligned_predictions(tmp_path / "predicted", pairs)[0].labels == [E, C, N]


def test_hans_cells_on_a_custom_file(command, tmp_path):
    cases = [
        (E, "overlap", E),
        (E, "overlap", N),
        (E, "prefix", E),
        ("non-entailment", "prefix", C),
    ]
    rows = [
        {
            "premise": "p",
            "hypothesis": "h",
            "gold_label": gold,
            "heuristic": h,
            "subcase": h + gold,
            "template": "t",
        }
        for gold, h, _ in cases
    ]
    predicted = samples.write_rows(
        tmp_path / "predicted", [{"id": n, "label": c[2]} for n, c in enumerate(cases)]
    )
    data = samples.write_rows(tmp_path / "data", rows)
    outcome = command(
        "evaluate", f"--predictions={predicted}", f"--data={data}", f"--output={tmp_path / 's'}"
    )
    scores = json.loads((tmp_path / "s").read_text())
    assert scores["hans"] == {E: {"overlap": 0.5, "prefix": 1}, "non-entailment": {"prefix": 1}}
    assert "mean 0.8333" in outcome.out


@samples.needs_shared
@pytest.mark.parametrize("name", ["bert_preds", "decomp_attn_heur_preds"])
def test_hans_equals_its_authors_scorer(name, command, monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(SHARED))
    predicted = SHARED / f"hans/predictions/{name}.txt.gz"
    scores = json.loads(
        command("evaluate", f"--predictions={predicted}", "--data=hans", "--output=-").out
    )
    blocks = (SHARED / f"hans/expected/{name}.results.txt").read_text().strip().split("\n\n")
    expected = [
        {k: float(v) for k, v in (x.split(": ") for x in b.splitlines()[1:])} for b in blocks
    ]
    assert [*scores["hans"].values(), scores["hans_subcases"], scores["hans_templates"]] == expected
    assert len(scores["hans_subcases"]) == 30


@samples.needs_shared
@pytest.mark.parametrize(("data", "counts"), [("rte5", [300, 300]), ("scitail", [842, 1284])])
def test_a_scitail_model_scores_real_data_two_way(data, counts, trained, command, monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(SHARED))
    scores = json.loads(
        command("evaluate", f"--model={trained('majority')}", f"--data={data}", "--output=-").out
    )
    assert [row["count"] for row in scores["classes"].values()] == counts
    assert ("171 hypotheses" in scores["interval_method"]) == (data == "scitail")


def test_a_perfect_score_on_shared_hypotheses_is_still_uncertain():
    low, high = accuracy_interval(Outcomes(np.ones(100, bool), np.arange(100) // 5))["interval"]
    assert (low, high) == pytest.approx((100 / (100 + 1.96**2), 1), abs=1e-4)
