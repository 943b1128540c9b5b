"""Frames and datasets in, tables out: the Python calls, and the columns that commands keep."""

import csv
import io
import json
import sys

import datasets
import pandas
import polars
import pyarrow
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.runtime import progress
from tests import samples
from tests.applications.grounding.test_check import ROWS as ANSWERS
from tests.applications.grounding.test_check import Overlap
from tests.processes import run_python

ROWS = [row | {"topic": "<b>$5" if n % 2 else "pets"} for n, row in enumerate(samples.rows(6, 0))]
PAIRS = [(row["premise"], row["hypothesis"]) for row in ROWS]
KINDS = {
    "pandas": pandas.DataFrame,
    "polars": polars.DataFrame,
    "lazy": polars.LazyFrame,
    "arrow": pyarrow.Table.from_pylist,
    "dataset": datasets.Dataset.from_list,
    "formatted dataset": lambda rows: datasets.Dataset.from_list(rows).with_format("pandas"),
}


@pytest.fixture(scope="module")
def model(trained):
    return nli_jax.load(trained("da"))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_frame_gives_the_results_of_a_list_beside_its_own_columns(kind, model):
    frame, expected = KINDS[kind](ROWS), model.predict(PAIRS)
    results = model.predict(frame)
    assert results == expected
    table = results.to_pandas().to_dict("records")
    assert table == results.to_polars().to_dicts()
    for row, given, found in zip(table, ROWS, expected, strict=True):
        by_label = {f"probability_{label}": p for label, p in found.probabilities.items()}
        assert row == given | {"input_label": given["label"], "label": found.label} | by_label
    classified = model.classify(frame, ["cat", "dog"], column="hypothesis")
    assert classified == model.classify([text for _, text in PAIRS], ["cat", "dog"])
    assert list(classified.to_pandas())[-4:] == ["topic", "label", "score_cat", "score_dog"]
    checked = Overlap().check_answer(KINDS[kind](ANSWERS))
    assert checked == [Overlap().check_answer(row["answer"], row["contexts"]) for row in ANSWERS]
    assert checked.to_polars()["unsupported"][1] == "The roof leaks."


def test_a_pandas_index_and_missing_texts_keep_the_rows_aligned(model):
    texts = pandas.array(["a cat", None, "a dog"], "string")
    frame = pandas.DataFrame({"text": texts, "label": [1, 2, 3], "input_label": "x"}, [7, 7, 2])
    results = model.classify(frame, ["cat", "dog"])
    results.reverse()
    table = results.to_pandas()
    assert list(table.index) == [7, 7, 2] and list(table["input_input_label"]) == [1, 2, 3]
    assert list(table["label"].isna()) == [False, True, False]
    assert table["score_cat"].iloc[0] == model.classify("a cat", ["cat", "dog"])[0].scores["cat"]
    assert list(frame) == ["text", "label", "input_label"]


def test_results_stay_with_their_rows_if_the_frame_changes_order_afterwards(model):
    expected = model.predict(frame := pandas.DataFrame(ROWS)).to_polars()
    results = model.predict(frame)
    frame.sort_values("premise", inplace=True)
    assert results.to_polars().equals(expected)
    orders = iter([ROWS, ROWS[::-1]])
    lazy = polars.LazyFrame(ROWS).map_batches(lambda _: polars.DataFrame(next(orders)))
    assert model.predict(lazy).to_polars().equals(expected)


def test_columns_can_be_named_and_doubt_is_refused(model):
    frame = pandas.DataFrame(PAIRS, columns=["left", "right"])
    assert model.predict(frame, {"premise": "left", "hypothesis": "right"}) == model.predict(PAIRS)
    assert model.predict(pandas.DataFrame(PAIRS)) == model.predict(PAIRS)
    assert model.predict(frame[:0]).to_pandas().shape == (0, 5)
    for call, message in {
        lambda: model.predict(frame): "there is no premise",
        lambda: model.classify(frame, ["a"]): "may be any of 'left', 'right'",
        lambda: model.predict(pandas.DataFrame(PAIRS, columns=["a", "a"])): "two columns named",
        lambda: model.predict(datasets.DatasetDict(dev=KINDS["dataset"](ROWS))): "splits dev",
        lambda: model.check_answer("It rains."): "its sources",
        lambda: model.classify("a cat"): "remembers none",
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_a_missing_library_is_named_with_its_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(InputError, match=r"polars.*nli-jax\[frames\]"):
        model.predict(PAIRS).to_polars()


def test_a_notebook_shows_text_as_text_and_only_the_first_rows(model):
    page = model.predict(ROWS * 4)._repr_html_()
    assert "&lt;b&gt;$5" in page and "<b>" not in page and "mathjax_ignore" in page
    assert page.count("<tr>") == 21 and "first 20 of 24 rows" in page


def test_a_long_call_has_a_progress_bar_only_where_someone_watches(model, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_hidden", False)
    for stream, is_shown in ((Terminal(), True), (io.StringIO(), False)):
        monkeypatch.setattr(sys, "stderr", stream)
        model.classify(["a cat", "a dog"], ["cat", "dog", "hen"])
        assert ("/6 " in stream.getvalue()) == is_shown


def test_scoring_from_python_equals_the_commands(model, trained, command, tmp_path):
    data, other = samples.write_rows(tmp_path / "pairs.jsonl", ROWS), trained("da_sa")
    flags = f"--data={data}", "--by=topic", "--output=-"
    scores = nli_jax.evaluate(model, polars.DataFrame(ROWS), by="topic")
    assert scores == json.loads(command("evaluate", f"--model={trained('da')}", *flags).out)
    assert scores == nli_jax.evaluate(trained("da"), data, by="topic")
    assert "&lt;b&gt;" in scores._repr_html_() and str(scores).startswith("accuracy")
    numbered = KINDS["dataset"](ROWS).class_encode_column("label")
    assert nli_jax.evaluate(model, numbered, by="topic") == scores
    compared = command("compare", f"--baseline={trained('da')}", f"--candidate={other}", *flags)
    assert nli_jax.compare(model, other, numbered, by="topic") == json.loads(compared.out)


def read_table(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"), newline="")))


def test_a_table_from_predict_keeps_the_other_columns_and_can_be_scored(trained, command, tmp_path):
    rows = [row | {"id": f"r{n}", "prediction": "old", "sum": "-5"} for n, row in enumerate(ROWS)]
    rows[-1] |= {"late": ["a", "é"], "topic": "=1+1", "probability_old": 0.5}
    data, output = samples.write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.csv"
    model = f"--model={trained('da')}"
    assert command("predict", model, f"--input={data}", f"--output={output}").status == 0
    first, *_, last = read_table(output)
    kept = ["input_label", "topic", "prediction", "sum", "late", "input_probability_old"]
    assert list(first)[:4] == ["id", "premise", "hypothesis", "label"] and list(first)[6:] == kept
    assert [first[name] for name in kept] == ["entailment", "pets", "old", "-5", "", ""]
    assert (last["id"], last["topic"], last["late"]) == ("r5", "'=1+1", '["a", "é"]')
    from_file, direct = (
        json.loads(command("evaluate", source, f"--data={data}", "--output=-").out)["confusion"]
        for source in (f"--predictions={output}", model)
    )
    assert from_file == direct


@pytest.mark.parametrize(
    ("name", "content", "kept"),
    [
        ("in.csv", "ID,text,label\n7,a cat,x\n", {"id": "7", "text": "a cat", "input_label": "x"}),
        ("in.txt", "a cat\n", {"id": "0", "text": "a cat"}),
    ],
)
def test_a_table_from_classify_keeps_them_too(name, content, kept, trained, command, tmp_path):
    (tmp_path / name).write_text(content)
    flags = f"--input={tmp_path / name}", f"--output={tmp_path / 'out.csv'}", "--labels=cat"
    assert command("classify", f"--model={trained('da')}", *flags).status == 0
    (row,) = read_table(tmp_path / "out.csv")
    assert row == kept | {"label": "cat", "score_cat": row["score_cat"]}


GLOBAL_SETTINGS = """
import logging, os, sys
import jax, matplotlib, numpy

def settings():
    root = logging.getLogger()
    libraries = dict(jax.config.values), dict(matplotlib.rcParams.items()), numpy.geterr()
    return dict(os.environ), list(root.handlers), root.level, root.manager.disable, libraries

before = settings()
import nli_jax
for name in nli_jax.__all__:
    getattr(nli_jax, name)
nli_jax.load(sys.argv[1], structure=True).explain("No cat sees.", "No big cat sees.")._repr_png_()
after = settings()
print([key for key in after[0] if key not in before[0]], after[1:4] == before[1:4])
print([k for old, new in zip(before[4], after[4]) for k in old if old[k] != new[k]])
"""


def test_importing_and_using_the_package_changes_no_global_setting(trained):
    assert run_python(GLOBAL_SETTINGS, trained("bert")).splitlines() == ["[] True", "[]"]
