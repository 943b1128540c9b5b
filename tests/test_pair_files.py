import csv
import gzip
import io
import json
import random

import pytest

from nli_jax import InputError, get_config
from nli_jax.data.pair_files import read_pairs
from nli_jax.data.splits import read_source, read_splits
from tests.samples import SHARED, needs_shared

ROWS = [
    ['"An open quote, and; more', "Zoë said \u201chi\u201d", "entailment"],
    ["NA", "null", "neutral"],
    ['He said "no"', 'A closing one"', "contradiction"],
]
HEADER = ["premise", "hypothesis", "label"]


def quoted(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def raw(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def read(tmp_path, content):
    path = tmp_path / "pairs"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [[p.premise.text, p.hypothesis.text, p.label] for p in read_pairs(path)]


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
    "json lines": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gzip"])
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


def test_two_stray_quotes_do_not_merge_rows(tmp_path):
    rows = [['"Opens here', "one", "neutral"], ['closes here"', "two", "neutral"]]
    assert read(tmp_path, raw(rows)) == rows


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
        (b"\x00\x01\x02", "not a text file"),
    ],
)
def test_a_broken_row_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_scitail_is_found_in_the_data_folder(tmp_path, monkeypatch):
    folder = tmp_path / "SciTailV1.1" / "tsv_format"
    folder.mkdir(parents=True)
    (folder / "scitail_1.0_dev.tsv.gz").write_bytes(gzip.compress(LAYOUTS["scitail"].encode()))
    monkeypatch.setenv("NLI_JAX_DATA", str(tmp_path))
    assert [pair.label for pair in read_source("scitail:dev")] == [row[2] for row in ROWS]


@needs_shared
def test_real_scitail_has_every_row_as_written(monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(SHARED))
    splits = read_splits(get_config("da").data)
    assert [len(pairs) for pairs in splits.values()] == [23596, 1304, 2126]
    for name, pairs in splits.items():
        text = (SHARED / f"SciTailV1.1/tsv_format/scitail_1.0_{name}.tsv").read_text("utf-8")
        premises = [line.split("\t")[0].strip() for line in text.rstrip("\n").split("\n")]
        assert [pair.premise.text for pair in pairs] == premises
