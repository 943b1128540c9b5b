"""Runs keep one copy of their vectors, and each model folder stays whole."""

import shutil
from pathlib import Path

import nli_jax
from nli_jax.training.workdir import shared_files
from tests import samples


def test_runs_share_their_vectors_and_outlive_each_other(assets, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_files, "LARGE_BYTES", 0)
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path / "cache"))
    runs = [tmp_path / "a", tmp_path / "elsewhere/b"]
    for seed, run in enumerate(runs):
        nli_jax.train_and_evaluate(samples.tiny_config("da", assets, seed=seed), run)
    first, second = (run / "model" for run in runs)
    assert (first / "vectors.npy").samefile(second / "vectors.npy")
    assert not (first / "weights.safetensors").samefile(second / "weights.safetensors")
    expected = nli_jax.load(second).predict([("A zebra", "A yak")])
    moved = second.rename(tmp_path / "moved")
    for folder in (runs[0], tmp_path / "cache"):
        shutil.rmtree(folder)
    assert nli_jax.load(moved).predict([("A zebra", "A yak")]) == expected


def test_only_equal_files_are_linked_and_only_where_links_work(tmp_path, monkeypatch):
    def written(name, last):
        (tmp_path / name).mkdir()
        (file := tmp_path / name / "table").write_bytes(bytes(shared_files.LARGE_BYTES) + last)
        shared_files.share_large_files(file.parent)
        assert list(file.parent.iterdir()) == [file] and file.read_bytes().endswith(last)
        return file

    def refuse(*_):
        raise OSError("another file system")

    first, other, second = written("a", b"1"), written("b", b"2"), written("c", b"1")
    assert first.samefile(second) and not first.samefile(other)
    first.unlink()
    assert written("d", b"1").samefile(second)
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert not written("e", b"1").samefile(second)
