"""The check command and its Python calls, with a model that goes by words and with a real one."""

import csv
import dataclasses
import gzip
import json
from html.parser import HTMLParser

import numpy as np
import pandas
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.applications.grounding import long_premises
from nli_jax.applications.grounding.answers import check_answers
from nli_jax.applications.grounding.words import stems
from nli_jax.data.formats.answer_rows import MAX_CHARACTERS, answer_row
from tests import samples
from tests.applications.grounding.documents import HARD, buried, filler

SHOP = "The shop opens at nine. The owner is Greek."
ROWS = [
    {"id": "a", "answer": "The owner is Greek.", "contexts": ["Rain's due.", SHOP]},
    {"id": "b", "answer": "The shop opens at nine. The roof leaks.", "contexts": [SHOP]},
    {"id": "c", "answer": "", "contexts": [SHOP]},
    {"id": "d", "answer": "The owner is Greek.", "contexts": []},
]
LABELS = ["supported", "unsupported", "unsupported", "unsupported"]


class WordCounter:
    """Stands for the pipeline of a model that reads 512 words."""

    longest = 512

    def length_of(self, text):
        return len(text.split())

    def tokens_left_beside(self, text):
        return self.longest - self.length_of(text)

    def keeping_hypotheses(self):
        return self


class Overlap(nli_jax.Predictor):
    """Predicts entailment if the premise has all of the hypothesis's words, else contradiction."""

    labels = ("contradiction", "entailment", "neutral")

    def __init__(self, entailed=(0.01, 0.98, 0.01), reads_long=True):
        self.pipeline, self.entailed, self.batches = WordCounter(), entailed, []
        long_premises._results[self] = reads_long

    def stream_logits(self, pairs, pipeline=None):
        self.batches.append([pair.premise.text for pair in pairs])
        for pair in pairs:
            premise, hypothesis = (set(stems(sentence.text)) for sentence in pair.sentences)
            yield pair, np.log(self.entailed if hypothesis <= premise else (0.98, 0.01, 0.01))


@pytest.fixture
def check(command, monkeypatch, tmp_path):
    monkeypatch.setattr("nli_jax.cli.flags.load_model", lambda *_: Overlap())
    monkeypatch.chdir(tmp_path)
    return lambda *flags: command("check", "--model=words", *flags)


def test_each_row_gets_its_verdicts_offsets_and_evidence(check, tmp_path):
    results = samples.read_rows(check(f"--input={samples.write_rows(tmp_path / 'in', ROWS)}").out)
    assert [(r["id"], r["label"]) for r in results] == list(zip("abcd", LABELS, strict=True))
    assert [r["note"] for r in results[2:]] == ["The answer is empty.", "The sources are empty."]
    assert [sentence["label"] for sentence in results[1]["sentences"]] == LABELS[:2]
    assert results[1]["score"] == results[1]["sentences"][1]["score"] < 0.01
    assert results[0]["sentences"][0]["evidence"] == [
        {"source": 1, "start": 0, "end": len(SHOP), "text": SHOP}
    ]
    for row, result in zip(ROWS, results, strict=True):
        assert all(row["answer"][s["start"] : s["end"]] == s["text"] for s in result["sentences"])
        alone = Overlap().check_answer(row["answer"], row["contexts"])
        fields = dataclasses.asdict(alone)
        assert not any(sentence.pop("reason") for sentence in fields["sentences"])
        assert {"id": row["id"]} | fields == result


@pytest.mark.parametrize(
    "names",
    [
        ("answer", "contexts"),
        ("response", "retrieved_contexts"),
        ("actual_output", "retrieval_context"),
    ],
)
@pytest.mark.parametrize("form", ["csv", "tsv", "xlsx", "parquet", "json", "numpy", "columns"])
def test_every_table_format_and_column_name_gives_the_same_results(names, form, check, tmp_path):
    expected = check(f"--input={samples.write_rows(tmp_path / 'in', ROWS)}").out
    frame, path = pandas.DataFrame(ROWS).set_axis(["id", *names], axis=1), tmp_path / "table"
    arrays = frame.assign(**{names[1]: frame[names[1]].map(np.array)})
    {
        "csv": lambda: frame.to_csv(path, encoding="utf-8-sig"),
        "tsv": lambda: frame.to_csv(path, sep="\t", index=False),
        "xlsx": lambda: frame.to_excel(path, engine="openpyxl", index=False),
        "parquet": lambda: frame.to_parquet(path),
        "json": lambda: frame.to_json(path),
        "numpy": lambda: arrays.to_csv(path, index=False),
        "columns": lambda: path.write_text(json.dumps(frame.to_dict("list"))),
    }[form]()
    assert check(f"--input={path}").out == expected


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl"])
def test_a_source_may_be_a_book(form, check, tmp_path):
    book = "Fog.\n\n" * 2500 + "x " * 520_000 + '\n\nThe "owner" is Greek.'
    frame = pandas.DataFrame({"document": [book, SHOP], "claim": "The owner is Greek."})
    path = tmp_path / f"rows.{form}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, sep={"csv": ",", "tsv": "\t"}[form], index=False)
    first, second = samples.read_rows(check(f"--input={path}").out)
    assert first["label"] == second["label"] == "supported"
    assert first["sentences"][0]["evidence"][-1]["end"] == len(book)


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ({"output": "a", "docs": ["b"]}, [], "there is no answer"),
        ({"answer": "a", "response": "b", "contexts": []}, [], "may be 'answer' or 'response'"),
        ({"answer": "a", "contexts": "['b', 'c"}, [], "is cut short"),
        ({"answer": "a", "contexts": [["b"]]}, [], "the source must be text"),
        ({"answer": "a", "contexts": []}, ["--scores=s.json"], "there is no label"),
        ({"answer": "a", "contexts": [], "label": 1}, ["--scores=s.json"], "--labels=1=supported"),
        ({"answer": "a", "contexts": []}, ["--threshold=50"], "at most 1"),
        ({"answer": "a", "contexts": []}, ["--html=in"], "overwrite the input"),
        ({"answer": "a", "document": " " * MAX_CHARACTERS}, [], "20,000,000 characters at most"),
    ],
)
def test_unclear_input_is_refused_with_its_cause(row, flags, message, check, tmp_path):
    outcome = check(f"--input={samples.write_rows(tmp_path / 'in', [row])}", *flags)
    assert outcome.status == 1 and message in outcome.err and not outcome.out


def test_named_columns_and_labels_give_scores(check, tmp_path):
    rows = [
        {"said": row["answer"], "docs": [{"text": text} for text in row["contexts"]], "ok": gold}
        for row, gold in zip(ROWS, (1, 0, 1, None), strict=True)
    ]
    (tmp_path / "in.gz").write_bytes(gzip.compress(json.dumps(rows).encode()))
    flags = ["--columns=answer=said,sources=docs,label=ok", "--labels=unsupported,supported"]
    scores = json.loads(check("--input=in.gz", "--scores=-", *flags).out)
    assert (scores["count"], scores["auc"], scores["balanced_accuracy"]) == (3, 0.5, 0.75)
    assert scores["left_out"] == 1
    assert scores["f1"] == pytest.approx(2 / 3)


def test_users_text_stays_text_in_the_page_and_the_table(check, tmp_path):
    script = "=Cats <script>alert(1)</script> fly."
    row = {
        "id": "<i>",
        "question": "<b>?",
        "answer": f"{SHOP}\n\n{script}",
        "contexts": [SHOP + "<u>"],
    }
    check(
        f"--input={samples.write_rows(tmp_path / 'in', [row])}", "--html=a.html", "--output=a.csv"
    )
    (cells,) = csv.DictReader((tmp_path / "a.csv").open(newline=""))
    assert cells["unsupported"] == f"'{script}"
    tags, marked = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = lambda text: tags[-1:] == ["mark"] and marked.append(text)
    parser.feed((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert script in marked and "The owner is Greek." not in marked
    assert "blockquote" in tags and not {"script", "i", "u"} & set(tags)


def test_rows_share_batches_and_are_read_as_they_are_needed():
    model, rows = Overlap(), (answer_row(f"Stall {n} is open.", SHOP) for n in range(1000))
    next(check_answers(model, rows))
    assert len(model.batches[0]) > 10 and len(list(rows)) > 900


@pytest.mark.parametrize("reads_long", [True, False])
def test_only_a_model_that_reads_long_premises_gets_one(reads_long):
    model, source = Overlap(reads_long=reads_long), f"{filler(8)}\n\n{SHOP}"
    assert model.check_answer("The owner is Greek.", source).label == "supported"
    assert (" ".join(source.split()) in model.batches[0]) == reads_long


def test_a_source_that_cannot_be_joined_is_still_read():
    sources = ["it runs plants for Halden, near Porto", "Halden runs four plants."]
    result = Overlap().check_answer("Halden runs four plants.", [*sources, "Halden Marine."])
    assert result.label == "supported"


@pytest.mark.parametrize(
    ("answer", "label", "note"),
    [("I don't know.", "supported", "claims nothing"), ("Yes.", "unsupported", "claims nothing")],
)
def test_an_answer_without_a_claim_says_so(answer, label, note):
    result = Overlap().check_answer(answer, SHOP)
    assert result.label == label and note in result.note and result.sentences[0].note


def test_one_threshold_decides_also_against_a_document():
    model, claim = Overlap(entailed=(0.3, 0.38, 0.32)), "The owner is Greek."
    assert model.check_answer(claim, SHOP).score == pytest.approx(0.38)
    assert [model.check(SHOP, claim, t)[0].label for t in (0.5, 0.3)] == ["neutral", "entailment"]
    assert model.check_answer(claim, SHOP, threshold=0.3).label == "supported"


def test_claims_keep_their_ids_and_unrelated_text_contradicts_nothing(check, tmp_path):
    (tmp_path / "doc").write_text(SHOP, encoding="utf-16")
    claims = [
        "The owner is Greek. The shop opens at nine.",
        "",
        "Bicycles rust.",
        "The owner is Thai.",
    ]
    lines = (f"A{number},{claim}\n" for number, claim in enumerate(claims))
    (tmp_path / "claims.csv").write_text("id,claim\n" + "".join(lines))
    rows = samples.read_rows(check("--document=doc", "--claims=claims.csv").out)
    assert [(row["id"], row["claim"]) for row in rows] == [
        (f"A{n}", c) for n, c in enumerate(claims)
    ]
    assert [row["label"] for row in rows] == ["entailment", None, "neutral", "contradiction"]
    assert sum(rows[2]["probabilities"].values()) == pytest.approx(1)
    assert rows[2]["probabilities"]["contradiction"] == 0 and rows[0]["evidence"] == SHOP


@pytest.mark.parametrize("name", ["bert_lf", "da"])
def test_a_trained_models_score_is_its_probability_of_entailment(name, trained):
    model, document = nli_jax.load(trained(name)), "A fox sees a hen."
    (verdict,), (prediction,) = (
        model.check(document, "A fox"),
        model.predict([(document, "A fox.")]),
    )
    assert verdict.probabilities == pytest.approx(prediction.probabilities, abs=1e-5)
    result = model.check_answer("A big" + " cow" * 300, "cow " * 900)
    assert all(sentence.evidence for sentence in result.sentences) and len(result.sentences) > 1
    with pytest.raises(InputError, match="document is empty"):
        model.check(" ", "A fox")


@samples.needs_hub
def test_the_recommended_checkpoint_reads_hard_documents_rightly(command, tmp_path):
    rows = [
        {"document": wrap(document), "claim": claim, "id": f"{claim} {is_supported}"}
        for document, claims in HARD.values()
        for claim, is_supported in claims.items()
        for wrap in (str, buried)
    ]
    model = "--model=MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
    results = samples.read_rows(
        command("check", model, f"--input={samples.write_rows(tmp_path / 'in', rows)}").out
    )
    assert len(results) == len(rows)
    assert not [r["id"] for r in results if r["id"].endswith("True") != (r["label"] == "supported")]
