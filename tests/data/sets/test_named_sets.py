import gzip
import hashlib
import http.server
import socket
import sys
import threading

import pytest

import nli_jax
from nli_jax import InputError, get_config
from nli_jax.data.digests import source_digest, split_digests
from nli_jax.data.sets import named
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import (
    gold_labels,
    parse_read_options,
    read_source,
    read_splits,
    require_official_size,
)
from nli_jax.runtime.locations import Release
from tests import samples
from tests.data.vectors.test_vectors import zipped
from tests.samples import SHARED

SCITAIL = b"A cat sleeps.\tA cat rests.\tentails\nA cat sleeps.\tA dog runs.\tneutral\n"
DEV = "SciTailV1.1/tsv_format/scitail_1.0_dev.tsv"
ZIP = zipped(SCITAIL, DEV)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NLI_JAX_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "data").mkdir()


@pytest.fixture
def serve():
    """Answers each request with the next (status, promised length, body), and gives the address."""
    replies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = replies.pop(0)
            self.send_response(status)
            if length is not None:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield lambda *planned: replies.extend(planned) or f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def point_scitail_at(address, monkeypatch):
    release = Release(f"{address}/SciTailV1.1.zip", hashlib.sha256(ZIP).hexdigest())
    monkeypatch.setitem(
        named.NAMED_SETS, "scitail", named.NAMED_SETS["scitail"]._replace(release=release)
    )


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, len(ZIP), ZIP[:50]), "incomplete"),
        ((200, len(ZIP), ZIP[::-1]), "checksum"),
        ((404, 0, b""), "404"),
    ],
)
def test_a_failed_download_leaves_nothing_and_a_good_one_is_kept(
    reply, message, serve, tmp_path, monkeypatch
):
    point_scitail_at(serve(reply, (200, len(ZIP), ZIP)), monkeypatch)
    with pytest.raises(InputError, match=message):
        list(read_source("scitail:dev"))
    assert not list((tmp_path / "cache" / "downloads").iterdir())
    for _ in range(2):  # The server has no third reply.
        assert gold_labels(list(read_source("scitail:dev"))) == ["entailment", "neutral"]
    assert not list((tmp_path / "data").iterdir())


def test_a_truncated_download_with_neither_checksum_nor_length_is_noticed(serve):
    whole = gzip.compress(SCITAIL)
    release = Release(serve((200, None, whole[:-5]), (200, None, whole)) + "/parser.tar.gz")
    with pytest.raises(InputError, match="incomplete"):
        release.find("parser.tar.gz")
    assert release.find("parser.tar.gz").path.read_bytes() == whole


def test_without_a_connection_the_message_says_what_to_put_where(tmp_path, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        point_scitail_at(f"http://127.0.0.1:{unheard.getsockname()[1]}", monkeypatch)
        with pytest.raises(InputError, match=r"SciTailV1.1.zip .*no connection.*NLI_JAX_DATA"):
            list(read_source("scitail"))
    with pytest.raises(InputError, match=r"RTE5_test.xml was not found.*NIST"):
        list(read_source("rte5"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (DEV, SCITAIL),
        (f"{DEV}.gz", gzip.compress(SCITAIL)),
        ("SciTailV1.1.zip", ZIP),
        ("scitail/my_dev.tsv", SCITAIL),
    ],
    ids=["plain", "gzipped", "zip", "other name"],
)
def test_the_data_folder_comes_first_and_an_unofficial_count_is_not_scored(
    name, content, tmp_path, command
):
    path = tmp_path / "data" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    assert len(list(read_source("scitail:dev"))) == 2
    (tmp_path / "predictions").write_text("entailment\nneutral\n")
    predictions = f"--predictions={tmp_path / 'predictions'}"
    refused = command("evaluate", "--data=scitail:dev", predictions)
    assert refused.status == 1 and "has 2 labelled examples" in refused.err
    assert "accuracy 1.0" in command("evaluate", f"--data={path}", predictions).out


def with_counts(monkeypatch, name, **counts):
    published = named.NAMED_SETS[name]
    monkeypatch.setitem(
        named.NAMED_SETS, name, published._replace(counts=published.counts | counts)
    )


def test_part_of_a_training_set_is_recorded_as_a_subset(tmp_path, monkeypatch, command):
    (tmp_path / "data" / DEV).parent.mkdir(parents=True)
    for split in ("train", "dev"):
        (tmp_path / "data" / DEV.replace("dev", split)).write_bytes(SCITAIL)
    config = get_config("majority")
    with pytest.raises(InputError, match="official scitail:dev has 1,304"):
        nli_jax.train_and_evaluate(config, tmp_path / "run")
    with_counts(monkeypatch, "scitail", dev=2)
    results = nli_jax.train_and_evaluate(config, tmp_path / "run")
    assert (results["train_count"], results["subset_of"]) == (2, 23_596)
    assert "SciTail subset" in command("report", tmp_path / "run").out
    with_counts(monkeypatch, "scitail", train=1)
    with pytest.raises(InputError, match="official scitail:train has 1"):
        nli_jax.train_and_evaluate(config, tmp_path / "other")


def test_mnli_stops_on_matched_and_counts_what_it_leaves_out(tmp_path, caplog, monkeypatch):
    rows = [*samples.rows(4, 0), {"premise": "a", "hypothesis": "b", "label": "-"}]
    (tmp_path / "data" / "multinli_1.0").mkdir()
    for split in ("train", "dev_matched"):
        samples.write_rows(tmp_path / f"data/multinli_1.0/multinli_1.0_{split}.jsonl", rows)
    samples.write_rows(tmp_path / "data/multinli_0.9_test_matched_unlabeled.jsonl", rows[4:])
    with_counts(monkeypatch, "mnli", train=5, dev_matched=4)
    splits = read_splits(DataSettings("mnli"))
    assert {name: len(pairs) for name, pairs in splits.items()} == {
        "train": 4,
        "dev_matched": 4,
        "test_matched": 1,
    }
    assert named.dev_split(splits) == "dev_matched"
    assert "Left out 1 row(s) of mnli:train" in caplog.text
    assert "mnli:dev_mismatched was not found" in caplog.text


def test_tensorflow_datasets(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets", reason="the tfds extra is not installed")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    rows = samples.rows(6, 0)

    class TinyPairs(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="small"),)

        def _info(self):
            text, label = (
                tfds.features.Text(),
                tfds.features.ClassLabel(names=["neutral", "entails"]),
            )
            features = tfds.features.FeaturesDict(
                {"premise": text, "hypothesis": text, "label": label}
            )
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {
                split: self._generate_examples(split) for split in ("train", "validation", "test")
            }

        def _generate_examples(self, split):
            for number, row in enumerate(rows):
                yield (
                    number,
                    row | {"label": -1 if split == "test" else int(row["label"] != "neutral")},
                )

    TinyPairs(data_dir=tmp_path / "tfds", file_format="array_record").download_and_prepare()
    data = DataSettings("tfds:tiny_pairs/small")
    assert split_digests(data)
    splits = read_splits(data)
    read = [[p.premise.text, p.hypothesis.text, p.label] for p in splits["dev"]]
    assert sorted(read) == sorted(list(row.values()) for row in rows)
    assert (len(splits["test"]), gold_labels(splits["test"])) == (6, [])
    assert list(read_source("tfds:tiny_pairs:validation")) == splits["dev"]
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(InputError, match=r"not prepared.*tfds-download"):
        read_source("tfds:other_pairs")


@samples.needs_shared
@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("snli:dev", 9842),
        ("snli", 9824),
        ("snli:train", 25299),
        ("mnli", 9815),
        ("mnli:train", 20000),
        ("rte5:dev", 600),
    ],
)
def test_real_sets(source, count, monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(SHARED))
    labels = gold_labels(rows := list(read_source(source)))
    require_official_size(source, rows)
    assert (len(labels), set(labels)) == (count, {"entailment", "neutral", "contradiction"})


@samples.needs_shared
def test_real_scitail_has_every_row_as_written(monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(SHARED))
    splits = read_splits(DataSettings("scitail"))
    assert [len(pairs) for pairs in splits.values()] == [23596, 1304, 2126]
    for name, pairs in splits.items():
        text = (SHARED / f"SciTailV1.1/tsv_format/scitail_1.0_{name}.tsv").read_text("utf-8")
        premises = [line.split("\t")[0].strip() for line in text.rstrip("\n").split("\n")]
        assert [pair.premise.text for pair in pairs] == premises


def test_a_mirror_is_tried_second_and_held_to_the_same_checksum(serve):
    good, bad = (200, len(ZIP), ZIP), (200, len(ZIP), ZIP[::-1])
    address = serve((404, 0, b""), bad, bad, good) + "/SciTailV1.1.zip"
    release = Release(address, hashlib.sha256(ZIP).hexdigest(), mirrors=(address,))
    with pytest.raises(InputError, match="404"):
        release.find(DEV)
    assert release.find(DEV).path.read_bytes() == ZIP


def test_columns_apply_to_a_named_set(tmp_path):
    (tmp_path / "data" / DEV).parent.mkdir(parents=True)
    (tmp_path / "data" / DEV).write_bytes(SCITAIL)
    pairs = read_source("scitail:dev", parse_read_options("premise=2,hypothesis=1", None))
    assert [pair.premise.text for pair in pairs] == ["A cat rests.", "A dog runs."]


def test_beside_user_files_the_named_set_keeps_its_columns(tmp_path, monkeypatch):
    (tmp_path / "data" / DEV).parent.mkdir(parents=True)
    for split in ("train", "dev"):
        (tmp_path / "data" / DEV.replace("dev", split)).write_bytes(SCITAIL)
    (tmp_path / "mine").write_text("b,a\nsecond,first\n")
    with_counts(monkeypatch, "scitail", dev=2)
    data = DataSettings("scitail", test=str(tmp_path / "mine"), columns="premise=a,hypothesis=b")
    splits = read_splits(data)
    assert [splits[s][0].premise.text for s in ("dev", "test")] == ["A cat sleeps.", "first"]


def test_a_split_has_one_digest_under_either_name(tmp_path):
    (tmp_path / "data" / DEV).parent.mkdir(parents=True)
    (tmp_path / "data" / DEV).write_bytes(SCITAIL)
    expected = hashlib.sha256(SCITAIL).hexdigest()[:16]
    assert source_digest("scitail:validation") == source_digest("scitail:dev") == expected
