"""Tests workdirs at gs:// URLs, which lead to an in-memory file system here."""

import importlib.util
import inspect
import json

import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem

import nli_jax
from nli_jax import InputError
from nli_jax.runtime import buckets
from nli_jax.training.dry_run import dry_run
from nli_jax.training.workdir import lease
from nli_jax.training.workdir.folder import Workdir
from tests import samples

URL = "gs://bucket/run"
IS_TF_INSTALLED = inspect.unwrap(epath.gpath._is_tf_installed)


class Bucket(MemoryFileSystem):
    protocol = ("gcs", "gs")
    cachable = False

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("gs://"))


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    monkeypatch.setattr(Bucket, "store", {})
    monkeypatch.setattr(Bucket, "pseudo_dirs", [""])
    monkeypatch.setattr(epath.gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(type(epath.backend.fsspec_backend), "_get_filesystem", lambda *_: Bucket())
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.05)
    return Bucket()


def three_epochs(assets):
    return samples.tiny_config("da_sa", assets, train__epochs=3)


@pytest.fixture
def config(assets):
    return three_epochs(assets)


@pytest.fixture(scope="module")
def local_run(assets, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("local")
    return workdir, nli_jax.train_and_evaluate(three_epochs(assets), workdir)


@pytest.mark.parametrize("fails_at", ["model/model.json", "4/progress.json", "12/progress.json"])
def test_a_run_resumes_from_a_bucket_after_a_broken_upload(
    config, bucket, local_run, monkeypatch, fails_at
):
    workdir, local = local_run
    copy = buckets._copy

    def breaking(source, target):
        if str(target).endswith(fails_at):
            raise ConnectionError("the line is down")
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="the line is down"):
        patch.setattr(buckets, "_copy", breaking)
        nli_jax.train_and_evaluate(config, URL)
    assert nli_jax.train_and_evaluate(config, URL)["test"] == local["test"]
    for name in ("metrics.jsonl", "model/weights.safetensors", "predictions/test.jsonl"):
        assert bucket.cat(f"{URL}/{name}") == (workdir / name).read_bytes()
    assert json.loads(bucket.cat(f"{URL}/results.json"))["steps"] == 12
    names = [name.removeprefix("/bucket/run/").split("/") for name in bucket.find(URL)]
    incomplete = {f"{fails_at.partition('/')[0]}.unreadable-1"}
    assert {name[1] for name in names if name[0] == "checkpoints"} - incomplete == {"8", "12"}
    assert not [name for name in names if name[-1].startswith(".")]
    pair = [("a cat sees a dog", "no cat sees")]
    assert nli_jax.load(URL).predict(pair) == nli_jax.load(workdir).predict(pair)


def test_a_live_run_keeps_its_bucket_and_a_dead_one_loses_it(config, bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.3)
    with (
        Workdir(URL).claim(config.to_dict()),
        pytest.raises(InputError, match=f"Another run.*{URL}"),
    ):
        nli_jax.train_and_evaluate(config, URL)
    bucket.pipe(f"{URL}/.lock", b"left by a killed run")
    with Workdir(URL).claim(config.to_dict()):
        assert b"killed" not in bucket.cat(f"{URL}/.lock")


def test_a_run_that_lost_its_lock_writes_nothing_more(config, bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 5)  # No renewal races with the successor.
    workdir = Workdir(URL)
    with workdir.claim(config.to_dict()):
        bucket.pipe(f"{URL}/.lock", b"a successor's")
        workdir.save_config(config.to_dict())
        with pytest.raises(InputError, match="taken over"):
            workdir.upload()
    assert bucket.cat(bucket.find(URL)) == {"/bucket/run/.lock": b"a successor's"}


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_folders_own_placeholder_is_not_its_child(bucket, monkeypatch, slash):
    bucket.pipe(f"{URL}/model/a.txt", b"a")
    children = Bucket.listdir
    monkeypatch.setattr(
        Bucket, "listdir", lambda self, path, **how: [*children(self, path, **how), path + slash]
    )
    mirror = buckets.Mirror(URL)
    mirror.pull()
    assert [path.name for path in sorted(mirror.local.rglob("*"))] == ["model", "a.txt"]


def test_tensorflow_is_not_asked_to_open_a_bucket(monkeypatch):
    monkeypatch.delenv("EPATH_USE_TF", raising=False)
    monkeypatch.setattr(epath.gpath, "_is_tf_installed", IS_TF_INSTALLED)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name)
    assert IS_TF_INSTALLED()
    assert buckets.remote_path("s3://bucket/run")._backend is epath.backend.fsspec_backend


def test_a_dry_run_only_reads_a_bucket(config, bucket):
    config.train.max_steps = 4
    nli_jax.train_and_evaluate(config, URL)
    before = bucket.cat(bucket.find(URL))
    assert dry_run(config, URL, None)["steps_done"] == 4
    assert bucket.cat(bucket.find(URL)) == before


def test_what_cannot_be_opened_is_named(config, monkeypatch):
    with pytest.raises(InputError, match="no model at gs://bucket/none"):
        nli_jax.load("gs://bucket/none")
    with pytest.raises(InputError, match="neither a folder nor in gs://"):
        nli_jax.train_and_evaluate(config, "nothing://bucket/run")

    def not_installed(*_):
        raise ImportError("Please install gcsfs")

    monkeypatch.setattr(type(epath.backend.fsspec_backend), "_get_filesystem", not_installed)
    with pytest.raises(InputError, match=r"nli-jax\[gcs\]"):
        nli_jax.train_and_evaluate(config, URL)
