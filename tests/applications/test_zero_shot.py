"""Tests `classify` against Transformers' pipeline, and the files of texts that it reads."""

import csv
import gzip
import json

import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.applications import zero_shot
from nli_jax.convert.any_source import convert
from nli_jax.convert.converted import Options
from nli_jax.data.formats.text_rows import TEXT_NAMES, read_text_rows
from nli_jax.inference import scorer
from tests import samples
from tests.checkpoints import save_classifier

C, E, N = "contradiction", "entailment", "neutral"
TEXTS = ["The cat sees a dog.", "Zoë likes 列车", " ".join(samples.WORDS * 4)]
# The last label takes more than half of a pair's token budget.
LABELS = ["cat", "big fox", " ".join(samples.WORDS + samples.ANIMALS)]


def read_texts(*arguments):
    return (row[:2] for row in read_text_rows(*arguments))


@pytest.mark.parametrize(
    "classes", [(C, N, E), (E, N, C), (C, E, N), (E, "not_entailment")], ids=str
)
def test_scores_are_those_of_transformers_pipeline(classes, torch, tmp_path):
    from transformers import pipeline

    source = save_classifier(torch, tmp_path / "source", names=dict(enumerate(classes)))
    convert(str(source), tmp_path / "converted", Options())
    model = nli_jax.load(tmp_path / "converted")
    reference = pipeline("zero-shot-classification", str(source))
    for labels, multi_label in [(LABELS, False), (LABELS, True), (LABELS[2:], False)]:
        expected = reference(TEXTS, labels, hypothesis_template="a {} .", multi_label=multi_label)
        results = model.classify(TEXTS, labels, "a {} .", multi_label)
        for result, row in zip(results, expected, strict=True):
            assert [result.label, *result.scores] == [row["labels"][0], *row["labels"]]
            assert list(result.scores.values()) == pytest.approx(row["scores"], abs=1e-5)
    with pytest.raises(InputError, match="leaves no room"):
        model.classify("a cat", ["cat " * 40])


def test_contradiction_is_found_by_name_where_the_pipeline_would_miss_it(caplog):
    assert zero_shot.opposite_class([E, C, N]) == 1 and "goes by position" in caplog.text


def test_the_command_streams_and_batches_across_texts(trained, command, tmp_path, monkeypatch):
    model, read = nli_jax.load(trained("da")), []
    expected = model.classify(TEXTS[:2], "cat, dog,fox")
    (tmp_path / "in").write_text("\n".join(TEXTS[:2]), encoding="utf-8")
    words = ["classify", f"--model={trained('da')}", "--labels=cat, dog,fox"]
    rows = samples.read_rows(command(*words, f"--input={tmp_path / 'in'}").out)
    assert rows == [{"id": n, "label": s.label, "scores": s.scores} for n, s in enumerate(expected)]
    assert json.loads(command(*words, f"--text={TEXTS[0]}").out)["scores"] == pytest.approx(
        rows[0]["scores"], abs=1e-5
    )

    monkeypatch.setattr(scorer, "_CHUNK_PAIRS", 8)
    endless = ((read.append(n), TEXTS[0]) for n in range(10**9))
    stream = zero_shot.classify(
        model, endless, zero_shot.make_hypotheses("cat,dog,fox", zero_shot.TEMPLATE), False
    )
    found = [next(stream)[1].scores for _ in range(3)]  # The third spans two chunks.
    assert len(read) == 6 and found[2] == pytest.approx(expected[0].scores, abs=1e-5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("a", "x,,y"), "each of them some text"),
        (("a", ["x", "x"]), "twice"),
        *(
            (("a", text), "labels themselves")
            for text in ("labels.txt", "x;y", '["x", "y"]', '"x,y')
        ),
        (("a", "'x, y',z"), "labels themselves"),
        (("a", "x", "No place"), "needs one {}"),
        (("a", "x", "{0.__class__}"), "needs one {}"),
        (("a", "x", "{} {}"), "needs one {}"),
        ((["a", None], "x"), "text at 1"),
        (({"text": ["a"]}, "x"), "one column"),
    ],
)
def test_mistakes_are_named(given, message, trained):
    with pytest.raises(InputError, match=message):
        nli_jax.load(trained("majority")).classify(*given)


TWO = ['"Yes", she result, text', "<b>Zoë</b>"]
FILES = {
    "a.txt": f"\ufeff{TWO[0]}\r\n\r\n {TWO[1]} \r\n",
    "a.jsonl": "".join(json.dumps({"Text": text, "label": 1}) + "\n" for text in TWO),
    "a.json": json.dumps([{"sentence": text} for text in TWO], indent=1),
    "a.csv": 'text\n"""Yes"", she result, text"\n<b>Zoë</b>\n',
    "hint.csv": 'sep=,\ntext\n"""Yes"", she result, text"\n\n<b>Zoë</b>\n',
    "strings.json": json.dumps(TWO),
    "indented.json": json.dumps(TWO, indent=1),
    "strings.jsonl": "".join(json.dumps(text) + "\n" for text in TWO),
    "table.txt": f"topic\ttext\nx\t{TWO[0]}\ny\t{TWO[1]}\n",
    "title.csv": 'My texts\n\nyear;Text\n1;"""Yes"", she result, text"\n2;<b>Zoë</b>\n',
}


@pytest.mark.parametrize("name", FILES)
def test_texts_read_the_same_from_any_file(name, tmp_path):
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(FILES[name].encode()))
    assert list(read_texts(path, TEXT_NAMES)) == list(enumerate(TWO))


def test_a_table_without_a_known_column_needs_one_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,review\nx,Good\ny,Bad\n")
    with pytest.raises(InputError, match="--column"):
        list(read_texts(path, TEXT_NAMES))
    assert list(read_texts(path, TEXT_NAMES, "review")) == [("x", "Good"), ("y", "Bad")]


@pytest.mark.parametrize(
    ("name", "content", "column", "expected"),
    [
        ("a.csv", 'text\n"Hi,\nall"\nSoup, warm\nA\tb\n', None, ["Hi,\nall", "Soup, warm", "A\tb"]),
        ("a.csv", 'text\nGood\n""\ntext\n', None, {0: "Good", 2: "text"}),
        ("a.csv", "review\nGood\n", "review", ["Good"]),
        ("a.csv", '"Good, hot"\nBad\n', "1,header=no", ["Good, hot", "Bad"]),
        ("a.csv", "7,It was good.\n9,It was bad.\n", "2", ["It was good.", "It was bad."]),
        ("a.csv", "topic,text\nx,\ny,Bad\n", None, ["", "Bad"]),
        ("a.txt", 'Help\n{"a": 5} came\nOk\n', None, ["Help", '{"a": 5} came', "Ok"]),
        ("a.txt", '{"a": 5} came\nOk\n', None, ['{"a": 5} came', "Ok"]),
        ("a.csv", "review\nGood\n", None, "It starts: 'review'"),
        ("a.csv", "Good\ntext\nBad\n", None, "rows above its header"),
        ("a.csv", "text,content\na,b\n", None, "any of 'text', 'content'"),
        ("a.csv", "topic,text\nx,A line\nthat goes on\n", None, "line 3: expected 2"),
    ],
)
def test_texts_as_people_save_them(name, content, column, expected, tmp_path):
    (path := tmp_path / name).write_text(content)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            list(read_texts(path, TEXT_NAMES, column))
    else:
        by_id = expected if isinstance(expected, dict) else dict(enumerate(expected))
        assert dict(read_texts(path, TEXT_NAMES, column)) == by_id


def test_labels_may_be_quoted_or_repeated_and_an_empty_text_gets_none(trained, command, tmp_path):
    (texts := tmp_path / "a.csv").write_text("id,text\nx,A cat\ny,\n")
    words = ["classify", f"--model={trained('majority')}", f"--input={texts}"]
    command(*words, '--labels="food, drink",tea', "--labels=ale", f"--output={tmp_path}/out.csv")
    header, first, second = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["id", "label", "score_food, drink", "score_tea", "score_ale", "text"]
    assert sum(map(float, first[2:5])) == pytest.approx(1) and second == ["y", *[""] * 5]


def test_json_under_a_title_is_not_read_as_lines_of_text(tmp_path):
    (path := tmp_path / "a").write_text("// Exported today\n" + FILES["a.jsonl"])
    with pytest.raises(InputError, match="not JSON, as later lines are"):
        list(read_texts(path, TEXT_NAMES))
