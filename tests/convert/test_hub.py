"""Tests loading Transformers classifiers from a folder, and from a mock hub on loopback."""

import functools
import hashlib
import http.server
import json
import re
import shutil
import threading

import huggingface_hub
import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.convert import hub_cache
from nli_jax.convert.hub import HubName
from tests import samples
from tests.checkpoints import change_json, save_classifier, transformers_logits, transformers_model

OLD, NEW = "a" * 40, "b" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one repository, `owner/model`, whose commits are the folders in `server.commits`."""

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append(path)
        found = re.fullmatch(r"(/api/models)?/owner/model(?:/(\w+)/(\w+))?/?(.*)", path)
        revision = found and (found[3] or "main")
        commit = server.branches.get(revision, revision)
        if commit not in server.commits:
            self.send_response(401)
            self.send_header("X-Error-Code", "RepoNotFound")
            return self.end_headers()
        files = {file.name: file.read_bytes() for file in server.commits[commit].iterdir()}
        hashes = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": hashes[n]} for n in files]
        info = {"id": "owner/model", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        body = (
            json.dumps(tree if found[2] == "tree" else info).encode()
            if found[1]
            else files[found[4]]
        )
        self.send_response(200)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": hashes.get(found[4]),
            "Content-Length": len(body),
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path / "cache"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.commits, server.branches = [], {}, {"main": OLD}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        api = huggingface_hub.HfApi(f"http://127.0.0.1:{server.server_port}", token=False)
        download = functools.partial(api.snapshot_download, cache_dir=tmp_path / "downloads")
        monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
        monkeypatch.setattr(huggingface_hub, "model_info", api.model_info)
        yield server
        server.shutdown()


def counted_conversions(monkeypatch):
    sources, link = [], hub_cache.link_classifier
    monkeypatch.setattr(hub_cache, "link_classifier", lambda *a: (sources.append(a[0]), link(*a)))
    return sources


def test_a_name_is_converted_once_a_commit_and_then_works_offline(
    hub, torch, tmp_path, monkeypatch, caplog
):
    conversions = counted_conversions(monkeypatch)
    for commit, names in {OLD: ["neutral", "entailment"], NEW: ["entailment", "neutral"]}.items():
        hub.commits[commit] = save_classifier(
            torch, tmp_path / commit, names=dict(enumerate(names))
        )

    def first_label(name):
        return nli_jax.load(name).labels[0]

    assert first_label("owner/model") == first_label("owner/model") == "neutral"
    assert caplog.text.count("not a local folder, so it is looked up on the Hugging Face hub") == 1
    hub.branches = {"main": NEW, "v1": OLD}
    assert first_label("owner/model") == "entailment" and f"give owner/model@{OLD}" in caplog.text
    assert first_label("owner/model@v1") == "neutral"
    hub.requests.clear()
    assert first_label(f"owner/model@{OLD}") == "neutral" and not hub.requests
    hub.shutdown()
    hub.server_close()
    assert [first_label(f"owner/model{end}") for end in ("", "@v1")] == ["entailment", "neutral"]
    assert conversions == [f"owner/model@{OLD}", f"owner/model@{NEW}"]


@pytest.mark.parametrize("flag", ["convert --output=o --source", "export --output=o --model"])
def test_the_hubs_error_message_reaches_the_user(flag, hub, command):
    outcome = command(*f"{flag}=nobody/mistyped".split())
    assert "Repository Not Found" in outcome.err and "private or gated" in outcome.err


@pytest.mark.parametrize("name", ["runs/typo", "here/typo", "./a/b", "~/typo", "a/b/c", "typo"])
def test_a_mistyped_path_is_not_sent(name, hub, tmp_path):
    (tmp_path / "here").mkdir()
    with pytest.raises(InputError, match="The hub was not asked"):
        nli_jax.load(name)
    assert not hub.requests
    assert not HubName.of("here/typo@refs/pr/1").may_be_a_path


@pytest.mark.parametrize("name", ["*/linked.json", "*/model.json", "*.seal", "main.json"])
def test_a_damaged_or_stale_conversion_is_made_again(name, hub, torch, tmp_path):
    hub.commits[OLD] = save_classifier(torch, tmp_path / OLD)
    expected = nli_jax.load("owner/model").predict([("a cat", "a dog")])
    (file,) = tmp_path.glob(f"cache/models-v1/*/{name}")
    file.write_bytes(damaged := file.read_bytes()[:-9] + bytes(9))
    assert nli_jax.load("owner/model").predict([("a cat", "a dog")]) == expected
    assert file.read_bytes() != damaged


def test_a_damaged_download_is_fetched_again(hub, torch, tmp_path):
    hub.commits[OLD] = save_classifier(torch, tmp_path / OLD)
    (HubName("owner/model").fetch(["*"]) / "model.safetensors").write_bytes(b"cut short")
    assert len(nli_jax.load("owner/model").labels) == 3


def test_weights_are_stored_once_and_fetched_again_if_that_copy_goes(hub, torch, tmp_path):
    hub.commits[OLD] = save_classifier(torch, tmp_path / OLD)
    expected = nli_jax.load("owner/model").predict([("a cat", "a dog")])
    assert not list(tmp_path.glob("cache/**/*.safetensors"))
    shutil.rmtree(tmp_path / "downloads")
    assert nli_jax.load("owner/model").predict([("a cat", "a dog")]) == expected


@pytest.mark.parametrize("variant", ["bert", "bart"])
def test_a_transformers_folder_loads_as_it_is_and_is_never_stale(
    variant, torch, tmp_path, monkeypatch
):
    folder, texts = save_classifier(torch, tmp_path / "saved", variant), [("a cat", "a big dog")]
    files, conversions = sorted(folder.iterdir()), counted_conversions(monkeypatch)

    def require_same_logits():
        expected, _ = transformers_logits(torch, folder, texts)
        np.testing.assert_allclose(samples.logits(nli_jax.load(folder), texts), expected, atol=1e-4)
        return expected

    first, _ = require_same_logits(), require_same_logits()
    assert len(conversions) == 1 and sorted(folder.iterdir()) == files
    model, _ = transformers_model(folder)
    for parameter in model.parameters():
        parameter.data *= 1.5
    model.half().save_pretrained(folder, max_shard_size="3KB")
    (folder / "model.safetensors").unlink(missing_ok=True)
    change_json(folder / "config.json", dtype="float32")
    assert not np.allclose(require_same_logits(), first, atol=1e-2)


def test_a_folder_with_only_an_encoder_is_refused_with_the_way_to_use_it(assets):
    with pytest.raises(InputError, match=r"not a sequence classifier.*--config\.encoder"):
        nli_jax.load(assets / "bert")


def test_compare_and_training_take_a_transformers_folder(torch, assets, tmp_path, command):
    folder = save_classifier(torch, tmp_path / "saved")
    sides = f"--baseline={folder}", f"--candidate={folder}", "--two_way"
    outcome = command("compare", *sides, f"--data={assets / 'dev.jsonl'}", "--output=-")
    assert json.loads(outcome.out)["difference"] == 0
    task = samples.task(
        samples.tiny_config("bert", assets, train__init_from=str(folder), encoder="")
    )
    started, loaded = task.initial_model(nnx.Rngs(0)), nli_jax.load(folder).model
    np.testing.assert_array_equal(started.pooler.kernel[...], loaded.pooler.kernel[...])
