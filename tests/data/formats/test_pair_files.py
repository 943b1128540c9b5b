import csv
import gzip
import io
import json
import random
import tracemalloc

import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.data.formats.columns import parse_columns
from nli_jax.data.formats.pair_files import ReadOptions, read_pairs
from nli_jax.data.formats.python_rows import pair_from_item
from nli_jax.data.labels import standard_label
from nli_jax.data.pairs import Pair, Sentence, tokenized
from nli_jax.data.splits import label_set, labelled, read_source

ROWS = [
    ['"An open quote, and; more', "The café\u2019s sign said \u201chi\u201d", "entailment"],
    ["NA", "null", "neutral"],
    ['He said "no"', 'A closing one"', "contradiction"],
]
HEADER = ["premise", "hypothesis", "label"]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def quoted(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def raw(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def read(tmp_path, content, **read_options):
    path = tmp_path / "pairs"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [
        [p.premise.text, p.hypothesis.text, p.label]
        for p in read_pairs(path, None, ReadOptions(**read_options))
    ]


LAYOUTS = {
    "scitail": raw(ROWS).replace("entailment", "entails"),
    "raw tsv": raw([HEADER, *ROWS]),
    "quoted tsv": quoted([HEADER, *ROWS], delimiter="\t"),
    "csv": quoted([HEADER, *ROWS]),
    "all quoted": quoted([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "semicolons": quoted([HEADER, *ROWS], delimiter=";"),
    "title and gaps": quoted([["My pairs"], [], HEADER, ROWS[0], ["", "", ""], *ROWS[1:]]),
    "other names": quoted([["Gold_Label", "x", "Sentence2", "SENTENCE1"]])
    + quoted([label.upper(), "", hypothesis, premise] for premise, hypothesis, label in ROWS),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS, ensure_ascii=False),
    "indented json": json.dumps(OBJECTS, indent=2),
    "wrapped json": json.dumps({"version": 1, "data": OBJECTS}, indent=1),
    "json by column": json.dumps(
        {n: dict(enumerate(r[i] for r in ROWS)) for i, n in enumerate(HEADER)}
    ),
    "split json": json.dumps({"columns": HEADER, "data": ROWS}),
    "scitail dgem": raw([*row, "a<>b"] for row in ROWS),
    "row numbers": quoted([HEADER, *([n, *row] for n, row in enumerate(ROWS, 1))], delimiter="\t"),
    "glue snli": raw([["index", "sentence1", "sentence2", "label1", "label2", "gold_label"]])
    + raw(["0", p, h, *["neutral"] * (1 + n % 2), label] for n, (p, h, label) in enumerate(ROWS)),
    "empty last columns": raw([["gold_label", "sentence1", "sentence2", "label4", "label5"]])
    + raw([label, p, h] for p, h, label in ROWS),
    "xnli": raw([["premise", "hypo", "label"], *ROWS]),
    "hint for Excel": "sep=;\n" + quoted([HEADER, *ROWS], delimiter=";"),
    "descriptive names": raw([["Hypothesis text", "Premise text", "Label"]])
    + raw([h, p, label] for p, h, label in ROWS),
    "rte": '<?xml version="1.0"?>\n<!DOCTYPE set SYSTEM "rte.dtd">\n<set>\n'
    + "".join(
        f'<pair entailment="{label.replace("neutral", "unknown").upper()}">'
        f"<t>{p}</t>\n<h>{h}</h></pair>"
        for p, h, label in ROWS
    )
    + "</set>",
}


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "gzip"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_ordinary_files_read_the_same(layout, encoding, tmp_path):
    text = LAYOUTS[layout]
    content = gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding)
    assert read(tmp_path, content) == ROWS


@pytest.mark.parametrize("delimiter", "\t,;")
def test_what_the_csv_module_writes_is_read_back(delimiter, tmp_path):
    draw = random.Random(delimiter)
    for _ in range(200):
        cells = [
            "x" + "".join(draw.choices('a "",;\n\x85', k=draw.randrange(6))) + "x" for _ in range(6)
        ]
        rows = [[cells[i], cells[i + 1], "neutral"] for i in (0, 2, 4)]
        assert read(tmp_path, quoted([HEADER, *rows], delimiter=delimiter)) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [['"Opens here', "one", "neutral"], ['closes here"', "two", "neutral"]],
        [['"Opens here', 'and closes here"', "neutral"]],
        [['"A whole quotation."', "A plain one", "neutral"]],
    ],
)
def test_quotes_in_plain_tsv_stay_in_their_sentences(rows, tmp_path):
    assert read(tmp_path, raw(rows)) == rows


def parquet(metadata=None):
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist([row | {"label": n - 1} for n, row in enumerate(OBJECTS)])
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), buffer)
    return buffer.getvalue()


def test_parquet_labels_are_named_by_the_file_or_the_user_and_never_guessed(tmp_path):
    def labels(content, **read_options):
        return [label for _, _, label in read(tmp_path, content, **read_options)]

    features = {"info": {"features": {"label": {"names": ["neutral", "contradiction"]}}}}
    named = [None, "neutral", "contradiction"]
    assert labels(parquet()) == [None, "0", "1"]
    assert labels(parquet(), labels=["Neutral", "contradicts"]) == named
    assert labels(gzip.compress(parquet({"huggingface": json.dumps(features)}))) == named
    assert [row[:2] for row in read(tmp_path, parquet())] == [row[:2] for row in ROWS]


def test_label_spellings():
    spellings = {
        "entailment": ["Entails", " ENTAILMENT. "],
        "non-entailment": ["not_entailment", "Non-Entailment"],
        "1": ["1.0"],
        "Maybe so": ["Maybe so"],
        None: ["", "-", "-1", "-1.0"],
    }
    for label, typed in spellings.items():
        assert {standard_label(text) for text in typed} == {label}


def test_columns_can_be_named(tmp_path):
    columns = parse_columns("premise=Left,hypothesis=right,label=y")
    assert read(tmp_path, "label,right,left,y\nx,b,a,maybe\n", columns=columns) == [
        ["a", "b", "maybe"]
    ]
    with pytest.raises(InputError, match="no column 'y'"):
        read(tmp_path, "label,right,left\nx,b,a\n", columns=columns)


def test_standard_input(monkeypatch):
    content = io.BufferedReader(
        io.BytesIO(gzip.compress(b"pairID;premise;hypothesis\n007;a;b\n;c;d"))
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(content))
    assert [(pair.id, pair.premise.text) for pair in read_source("-")] == [("007", "a"), (1, "c")]


@pytest.mark.parametrize("layout", ["csv", "json lines", "json array"])
def test_reading_streams(layout, tmp_path, monkeypatch):
    monkeypatch.setattr("parser_port.io.text_files.MAX_LINE", 10_000)
    monkeypatch.setattr("nli_jax.data.formats.tables.SAMPLE_ROWS", 200)
    row = {"premise": "word " * 400, "hypothesis": "b"}
    texts = {
        "csv": quoted([row, *[row.values()] * 2_000]),
        "json lines": (json.dumps(row) + "\n") * 2_000,
        "json array": json.dumps([row] * 2_000),
    }
    (tmp_path / "pairs").write_text(texts[layout])
    tracemalloc.start()
    count = sum(1 for _ in read_pairs(tmp_path / "pairs"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2_000
    assert peak < len(texts[layout]) / 2


def test_long_sentences_are_truncated_and_counted(caplog):
    pairs = [
        Pair(Sentence("word " * 40_000), Sentence("!" * 3_000)),
        Pair(Sentence("a"), Sentence("b")),
    ]
    assert [len(s.tokens) for p in tokenized(pairs, 256) for s in p.sentences] == [256, 256, 1, 1]
    assert "Cut 2 sentence(s)" in caplog.text


def test_damaged_files_raise_only_input_error(tmp_path):
    draw, outcomes = random.Random(0), set()
    for _ in range(1500):
        try:
            outcomes.add(bool(read(tmp_path, mutated(draw))))
        except InputError:
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}


def mutated(draw):
    texts = [text.encode() for text in LAYOUTS.values()]
    content = bytearray(
        draw.choice([*texts, gzip.compress(texts[0]), texts[3].decode().encode("utf-16")])
    )
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(content) + 1)
        other = draw.choice(texts)[draw.randrange(80) :][: draw.randrange(30)]
        new = draw.choice([b"", other, draw.randbytes(1), *(bytes([c]) for c in b'"\t\n,[]{}<')])
        content[start : start + draw.choice([0, 1, 5, 40, 999])] = new
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("premise,hypothesis\na,b\na,b,c\n", "line 3: expected 2 columns"),
        ("a b\tc d\tneutral\nonly one\n", "line 2: expected 3 columns"),
        ('{"premise": "a", "hypothesis": "b"}\n{"premise": \n', "line 2: not valid JSON"),
        ('{"premise": "a"}\n', "line 1: there is no hypothesis"),
        ('{"premise": ["a"], "hypothesis": "b"}\n', "premise must be text"),
        ('{"premise_tokens": ["a"], "premise_tags": [], "hypothesis": "b"}', "same length"),
        ("left,right\na,b\n", "no header"),
        ("premise,hypothesis,Premise\na,b,c\n", "may be 'premise' or 'Premise'"),
        ("text,context,hypothesis\na,b,c\n", "may be 'text' or 'context'"),
        ("The claim\tThe source text\nA b.\tC d.\n", "It starts: 'The claim"),
        ("so\tbecause\tverdict\nA b.\tC d.\tneutral\n", "no header"),
        ("Text 2\tText 1\tEntailment\nA b.\tC d.\tneutral\n", "may be a header or data"),
        ("A b.\tC d.\nE f.\tG h.\n", "number them"),
        ("A b.\tC d.\t1\nE f.\tG h.\t0\n", "number them"),
        ("A b.,C d.,neutral\npremise,hypothesis,label\n", "rows above its header"),
        ('# mine\n{"premise": "a", "hypothesis": "b"}\n', "line 1: this is not JSON"),
        ("A cat sleeps.\tneutral\n", "no header"),
        (b"\x00\x01\x02", "not a text file"),
        ("premise\thypothesis\tlabel\na\tb\tneutral\na\tneutral\n", "line 3: expected 3 columns"),
        ('\n[{"premise": "a", "hypothesis": "b"},\n', "line 3: the file ends inside"),
        ("premise,hypothesis\n" + "a" * 1_000_001, "line 2: a line may have 1,000,000"),
        (json.dumps({"premise": "a" * 1_000_001, "hypothesis": ""}), "1,000,000 characters"),
        ('{"premise": ' + "[" * 70 + "]" * 70 + "}", "deeper than 64"),
        ("[" * 100_000, "deeper than 64"),
        ("<a>" * 100, "deeper than 64"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>\n<a>&b;</a>', "line 1: XML may not declare entities"),
        ("<set>\n<pair><t>a</t></pair></set>", "line 2: there is no hypothesis"),
        ("<set>\n<pair>", "not valid XML"),
        (b"PAR1\x15 and no more", "damaged Parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_row_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "top", [[], [["Relation", "Nr", "Text B", "Text A"]], [["label", "", "premise", "hypothesis"]]]
)
@pytest.mark.parametrize("delimiter", "\t,")
def test_columns_can_be_numbered(top, delimiter, tmp_path):
    text = quoted([*top, *([label, 7, h, p] for p, h, label in ROWS)], delimiter=delimiter)
    assert read(tmp_path, text, columns=parse_columns("premise=4,hypothesis=3,label=1")) == ROWS


def test_numbers_that_head_columns_are_their_names(tmp_path):
    columns = parse_columns("premise=0,hypothesis=1,label=2")
    assert read(tmp_path, quoted([[0, 1, 2], *ROWS]), columns=columns) == ROWS


@pytest.mark.parametrize("role", ["id", "label"])
def test_a_column_that_no_json_row_has_is_an_error(role, tmp_path):
    columns = parse_columns(f"{role}=mine")
    with pytest.raises(InputError, match="no column 'mine'"):
        read(tmp_path, LAYOUTS["json lines"], columns=columns)
    assert (
        len(read(tmp_path, json.dumps([*OBJECTS, OBJECTS[0] | {"mine": 1}]), columns=columns)) == 4
    )


@pytest.mark.parametrize(
    ("names", "label"),
    [
        (["label", "gold_label"], "neutral"),
        (["label", "labels"], None),
        (["notes", "prediction"], None),
        (["notes", "quality"], None),
    ],
)
def test_only_a_column_that_is_known_as_gold_gives_the_label(names, label, tmp_path):
    text = quoted([[*HEADER[:2], *names], ["a", "b", "entailment", "neutral"]])
    assert read(tmp_path, text) == [["a", "b", label]]


def test_an_empty_gold_label_is_not_an_annotators(tmp_path):
    header = ["sentence1", "sentence2", "label1", "label2", "label3", "gold_label"]
    votes = ["a", "b", "entailment", "neutral", "contradiction"]
    rows = [[*votes, ""], [*votes[:4], ""], [*votes, "neutral"], [*votes, "neutral", "entailment"]]
    labels = [row[2] for row in read(tmp_path, raw([header, *rows]))]
    assert labels == [None, None, "neutral", "entailment"]


def test_no_is_a_contradiction_only_beside_unknown(tmp_path, monkeypatch):
    def labels(*written):
        pairs = "".join(f'<pair entailment="{x}"><t>a</t><h>b</h></pair>' for x in written)
        return [row[2] for row in read(tmp_path, f"<set>{pairs}</set>")]

    assert labels("NO", "YES") == labels("FALSE", "TRUE") == ["non-entailment", "entailment"]
    assert labels("NO", "UNKNOWN") == ["contradiction", "neutral"]
    monkeypatch.setattr("nli_jax.data.formats.rte_xml._SAMPLE_ROWS", 1)
    with pytest.raises(InputError, match="too late"):
        labels("NO", "UNKNOWN")


def test_a_workbook_is_read_from_the_sheet_that_has_pairs(tmp_path):
    import openpyxl

    book, content, last = openpyxl.Workbook(), io.BytesIO(), ["=not a formula", "two\nlines"]
    book.active.append(["Notes"])
    sheet = book.create_sheet("Pairs")
    for row in [["My pairs"], [], HEADER, *ROWS, last, [12, 1.5, 0]]:
        sheet.append(row)
    book.save(content)
    assert read(tmp_path, content.getvalue()) == [*ROWS, [*last, None], ["12", "1.5", "0"]]
    other = book.create_sheet("Later")
    for row in [HEADER, ["Owls hunt.", "They eat.", "neutral"], [None, "They fly.", "neutral"]]:
        other.append(row)
    other.merge_cells("A2:A3")
    book.save(content := io.BytesIO())
    with pytest.raises(InputError, match=r"'Pairs', 'Later'.*sheet=NAME"):
        read(tmp_path, content.getvalue())
    rows = read(tmp_path, content.getvalue(), columns=parse_columns("sheet=Later"))
    assert [row[:2] for row in rows] == [["Owls hunt.", "They eat."], ["Owls hunt.", "They fly."]]


def test_rows_of_a_frame_are_read_by_name():
    import pandas

    frame = pandas.DataFrame({"hypothesis": ["h"], "premise": ["p"]})
    other = frame.rename(columns={"premise": "passage"})
    ways = [frame.itertuples(), frame.itertuples(index=False), frame.iterrows(), [frame.iloc[0]]]
    ways += [frame.to_records(), frame.to_dict("records"), ["ph"]]
    ways += [pandas.DataFrame([["p", "h"]]).itertuples(index=False)]
    for (item,) in ways:
        pair = pair_from_item(0, tuple(item) if isinstance(item, str) else item)
        assert (pair.premise.text, pair.hypothesis.text) == ("p", "h")
    for item in [
        (float("nan"), "h"),
        ("p", pandas.NA),
        {"p", "h"},
        (b"\xff", "h"),
        next(other.itertuples(index=False)),
    ]:
        with pytest.raises(InputError, match="Pair 0"):
            pair_from_item(0, item)


@pytest.mark.parametrize(
    ("labels", "refused"),
    [
        ([f"{n % 30 / 10}" for n in range(900)], True),
        ([f"remark {n}" for n in range(30)], True),
        ([f"topic {n % 501}" for n in range(2000)], True),
        ([f"topic {n % 150}" for n in range(900)], False),
    ],
)
def test_scores_and_free_text_are_not_classes(labels, refused):
    pairs = [Pair(Sentence("a"), Sentence("b"), label) for label in labels]
    if refused:
        with pytest.raises(InputError, match="limit is 500 classes"):
            label_set(labelled(pairs, "mine"))
    else:
        assert len(label_set(pairs)) == 150
        assert labelled(pairs[:30], "a slice") == pairs[:30]


def test_long_rows_stream_and_every_truncation_is_counted(trained, tmp_path, caplog):
    model, row = nli_jax.load(trained("majority")), "cat " * 200_000 + ",dog\n"
    (tmp_path / "long").write_bytes(gzip.compress(("premise,hypothesis\n" + row * 60).encode(), 1))
    model.predict([("cat", "dog")])
    tracemalloc.start()
    count = sum(1 for _ in model.stream(read_pairs(tmp_path / "long")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 60
    assert peak < 45 * len(row)
    assert caplog.text.count("Cut") == caplog.text.count("Cut 60 sentence(s)") == 1


@pytest.mark.parametrize(
    "names",
    [("evidence", "claim"), ("question", "sentence"), ("context", "query"), ("text", "hypothesis")],
)
def test_the_usual_sets_columns_have_their_roles(names, tmp_path):
    assert read(tmp_path, quoted([names[::-1], ["h", "p"]])) == [["p", "h", None]]


def test_a_column_that_was_given_one_role_plays_no_other(tmp_path):
    columns = parse_columns("premise=label")
    assert read(tmp_path, "label,hypothesis\np,h\n", columns=columns) == [["p", "h", None]]


def test_joined_files_repeat_their_header(tmp_path):
    assert read(tmp_path, LAYOUTS["csv"].encode("utf-8-sig") * 2) == ROWS * 2


def test_one_stray_quote_makes_all_quotes_of_a_tsv_file_characters(tmp_path):
    rows = [['"Stop, thief"', "b", "neutral"], ['He said "no', "b", "neutral"]]
    assert read(tmp_path, raw([HEADER, *rows])) == rows


def test_ids_of_zero_and_ids_that_are_keys_are_kept(tmp_path):
    for table in (
        [OBJECTS[0] | {"id": "a"}, OBJECTS[1] | {"id": 0}],
        dict(zip("a0", OBJECTS, strict=False)),
    ):
        (tmp_path / "pairs").write_text(json.dumps(table))
        assert [str(pair.id) for pair in read_pairs(tmp_path / "pairs")] == ["a", "0"]


def test_a_number_past_the_named_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: the label is 2, but only 2"):
        read(tmp_path, "premise,hypothesis,label\na,b,2\n", labels=("entailment", "neutral"))


def test_numbered_columns_need_to_be_told_of_a_doubtful_first_row(tmp_path):
    rows, numbers = (
        [["A cat sleeps.", "It rests."], ["Rain fell!", "Is it wet?"]],
        "premise=1,hypothesis=2",
    )
    text = raw([["Left side", "Right side"], *rows])
    assert len(read(tmp_path, raw(rows), columns=parse_columns(numbers))) == 2
    with pytest.raises(InputError, match="header=yes or header=no"):
        read(tmp_path, text, columns=parse_columns(numbers))
    for header, count in (("yes", 2), ("no", 3)):
        columns = parse_columns(f"{numbers},header={header}")
        assert len(read(tmp_path, text, columns=columns)) == count


@pytest.mark.parametrize(
    ("labels", "odd"),
    [
        (["entailment", "neutral", "nuetral"], "nuetral"),
        (["SUPPORTS", "REFUTES", "DISPUTED"], "DISPUTED"),
        (["Spam", "ham", "spam"], "Spam"),
        (["positive", "neutral", "negative"], None),
        (["billing", "support"], None),
    ],
)
def test_a_stray_label_is_no_class_until_it_is_named(labels, odd):
    pairs = [Pair(Sentence("a"), Sentence("b"), label) for label in labels]
    if odd:
        with pytest.raises(InputError, match=f"data.labels={odd}=NAME"):
            label_set(pairs)
    if odd != "Spam":  # There, naming it would also rename "spam" as the file is read.
        assert label_set(pairs, (f"{odd}={odd}",) if odd else ()) == sorted(labels)
