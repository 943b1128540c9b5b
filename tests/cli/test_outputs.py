"""Tests that an output overwrites nothing of value, matches its suffix, and is atomic."""

import csv
import gzip
import json
import resource
import shutil
import signal
import stat
import subprocess
import sys

import pytest

from nli_jax import InputError
from nli_jax.runtime.outputs import folder_output, text_output
from tests import samples
from tests.checkpoints import save_classifier


@pytest.fixture
def project(trained, assets, tmp_path, monkeypatch):
    """Changes to a folder that has a run, a model, a named data set and a results record."""
    shutil.copytree(trained("majority"), tmp_path / "run")
    shutil.copytree(tmp_path / "run/model", tmp_path / "model")
    for name in ("pairs.jsonl", "scitail/test.jsonl", "scitail/dev.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(assets / "test.jsonl", tmp_path / name)
    (tmp_path / "link.jsonl").symlink_to("pairs.jsonl")
    shutil.copy(next(samples.ROOT.glob("results/majority*.json")), tmp_path / "record.json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NLI_JAX_DATA", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


PREDICT = "predict --model=model --input=pairs.jsonl"
EVALUATE = "evaluate --model=run --data=pairs.jsonl"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{PREDICT} --output=link.jsonl", "overwrite the input"),
        ("predict --model=model --input=scitail --output=scitail/test.jsonl", "the input"),
        ("augment --data=scitail:test --output=scitail/dev.jsonl", "the input"),
        (f"{EVALUATE} --output=run/results.json", "the run in"),
        (f"{PREDICT} --output=run/predictions/test.jsonl", "the run in"),
        (f"{PREDICT} --output=run/checkpoints/new.jsonl", "the run in"),
        (f"{EVALUATE} --output=model/words.json", "the model in"),
        ("report . --csv=record.json", "its record"),
        (f"{EVALUATE} --output=record.json", "its record"),
        (f"{EVALUATE} --output=scores.csv", "is .json"),
        (f"{PREDICT} --output=predicted.xlsx", "is .jsonl or"),
        (f"{PREDICT} --output=predicted.csv --format=jsonl", "is .jsonl or .json"),
        ("export --model=model --output=new/model.gguf", "is a folder or .onnx"),
        ("convert --source=absent.pt --output=new/deep/model", "no file"),
        ("report record.json --html=a.txt --latex=a.txt", "the same file"),
        (f"{PREDICT} --input=link.jsonl", "given twice"),
        ("predict --model=model --premise=a --hypothesis=b --columns=id=c", "does not apply"),
        ("evaluate --predictions=link.jsonl --data=pairs.jsonl --task=a", "does not apply"),
    ],
)
def test_a_refused_command_changes_nothing(words, message, project, command):
    before, outcome = contents(project), command(*words.split())
    assert outcome.status == 1 and message in outcome.err
    assert contents(project) == before


def test_an_output_is_in_the_format_and_place_that_its_name_says(project, command):
    for name in ("run/mine.jsonl", "a.json", "a.tsv", "~/a.jsonl.gz"):
        assert command(*PREDICT.split(), f"--output={name}").status == 0
    rows = samples.read_rows((project / "run/mine.jsonl").read_text())
    assert json.loads((project / "a.json").read_text()) == rows
    assert samples.read_rows(gzip.decompress((project / "home/a.jsonl.gz").read_bytes())) == rows
    table = csv.DictReader((project / "a.tsv").read_text().splitlines(), delimiter="\t")
    assert [row["label"] for row in table] == [row["label"] for row in rows]


def test_a_replaced_file_keeps_its_mode_and_is_never_more_open(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    with text_output(path) as file:
        file.write("new")
        (partial,) = (p for p in tmp_path.glob(".private.*") if "lock" not in p.name)
        assert stat.S_IMODE(partial.stat().st_mode) == 0o600
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def python(code, **options):
    prelude = "import os, pathlib; from nli_jax.runtime.outputs import *; P = pathlib.Path\n"
    return subprocess.run([sys.executable, "-c", prelude + code], cwd=samples.ROOT, **options)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/{number}", "{log}"])
def test_a_stream_is_appended_to(name, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        name, streams = name.format(number=file.fileno(), log=log), {"pass_fds": [file.fileno()]}
        streams |= {} if "fd" in name else {"stdout": file}
        python(f"json_output(P({name!r}), 1); json_output(P({name!r}), 2)", check=True, **streams)
    assert log.read_text() == "earlier\n1\n2\n"


@pytest.mark.parametrize("writer", ["text_output", "folder_output"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_write_leaves_nothing_permanent(writer, number, tmp_path):
    path = tmp_path / "new/out"
    not_ignored = "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"  # nohup would ignore the signal.
    write = f"with {writer}(P({str(path)!r})): os.kill(os.getpid(), {int(number)})"
    stopped = python(not_ignored + write)
    assert stopped.returncode == -number
    assert bool(contents(tmp_path)) == (number == signal.SIGKILL)
    with globals()[writer](path):
        pass
    assert set(contents(tmp_path)) == {path.parent, path}


def test_two_commands_cannot_write_one_output(tmp_path):
    with text_output(tmp_path / "out") as file:
        file.write("first")
        with pytest.raises(InputError, match="Another command"), text_output(tmp_path / "out"):
            pass
    assert (tmp_path / "out").read_text() == "first"


def test_an_empty_folder_is_filled_in_place_as_a_mount_point_must_be(tmp_path):
    (tmp_path / "lost+found").mkdir()
    before = tmp_path.stat().st_ino
    with folder_output(tmp_path) as folder:
        assert folder.parent == tmp_path
        (folder / "a").write_text("a")
    assert {path.name for path in tmp_path.iterdir()} == {"a", "lost+found"}
    assert tmp_path.stat().st_ino == before


@pytest.mark.parametrize("free_bytes", [500, 4000])
def test_a_full_disk_gives_a_one_line_error(free_bytes, torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "a")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, limits[1]))
    try:
        outcome = command("convert", f"--source={source}", f"--output={tmp_path / 'out'}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.err.count("\n") == 1 and "could not be written" in outcome.err
    assert list(tmp_path.iterdir()) == [source]
