"""The fixtures that all tests share, and the settings that keep the suite fast."""

import fcntl
import functools
import gc
import os
import shutil
from typing import NamedTuple

import jax
import numpy as np
import pytest

import nli_jax
from nli_jax import cli
from nli_jax.models import flash_attention
from nli_jax.runtime import downloads, locations
from nli_jax.runtime.cards import CARDS, compile_only_devices, prepare_compiler
from parser_port import folder as parser_folder
from tests import samples

# The models are tiny, so the time goes to compiling them, not to running them.
_FLAGS = "--xla_backend_optimization_level=0"
if jax.__version_info__ < (0, 11):  # XLA dies on a flag that it has dropped, as it may this one.
    _FLAGS += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", _FLAGS)
prepare_compiler()  # The tests run on the CPU, and compile for a GPU where the plugin is installed.
gc.set_threshold(50_000)  # Tracing makes many objects, and each collection walks all libraries'.


def pytest_collection_finish():
    gc.freeze()  # The imported libraries live to the end, so no collection needs to walk them.


@pytest.fixture(scope="session")
def session_folder(request, tmp_path_factory):
    """Returns the temporary folder that all xdist workers of this session share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if hasattr(request.config, "workerinput") else base


def build_once(folder, build):
    """Calls `build(folder)` in the first worker that asks, while any other worker waits."""
    done = folder.with_suffix(".done")
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)  # A failed attempt may have left files.
            folder.mkdir()
            build(folder)
            done.touch()
    return folder


@pytest.fixture(scope="session", autouse=True)
def isolated(session_folder):
    """Keeps tests from reading the user's data or writing the user's cache."""
    (cache := session_folder / "cache").mkdir(exist_ok=True)  # No worker parses a data set again.
    os.environ["NLI_JAX_CACHE"] = str(cache)
    os.environ.pop("NLI_JAX_DATA", None)
    # Many tests compile the same small programs, so all workers and their children share them.
    compiled = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(session_folder / "compiled"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", compiled)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


@pytest.fixture(autouse=True)
def only_loopback_downloads(monkeypatch):
    def download(address, *rest):
        assert address.startswith("http://127.0.0.1:"), f"a test tried to download {address}"
        return downloads.download(address, *rest)

    monkeypatch.setattr(locations, "download", download)


@pytest.fixture(scope="session")
def assets(session_folder):
    """Returns a folder of tiny data splits, word vectors, a parser, a BERT and a DeBERTa.

    All workers share the folder, so tests must not change or move it.
    """
    return build_once(session_folder / "assets", write_assets)


def write_assets(folder):
    for seed, (split, count) in enumerate({"train": 30, "dev": 11, "test": 37}.items()):
        samples.write_rows(folder / f"{split}.jsonl", samples.rows(count, seed))
    random = np.random.default_rng(0)
    lines = [
        " ".join([word, *(f"{value:.4f}" for value in random.normal(size=5))]) + "\n"
        for word in [*samples.WORDS, "zebra", "yak"]
    ]
    (folder / "vectors.txt").write_text("".join(lines))
    parser_folder.save(samples.random_parser(seed=0), folder / "parser")
    samples.write_bert(folder / "bert")
    samples.write_deberta(folder / "deberta")


@pytest.fixture(scope="session")
def trained(assets, session_folder, tmp_path_factory):
    """Returns a function from a config's name to the workdir of a short run of that config.

    Each config trains once a session. Tests must not change the workdir.
    """

    @functools.cache
    def workdir(name):
        config = samples.tiny_config(name, assets)
        if config.model.name == "mtdnn":
            config.encoder = str(workdir("mtdnn_multitask"))
        train = functools.partial(nli_jax.train_and_evaluate, config)
        shared = build_once(session_folder / f"trained_{name}", train)
        # Each worker gets a copy, since a test that reopens a finished run locks its workdir.
        return shutil.copytree(shared, tmp_path_factory.mktemp(name), dirs_exist_ok=True)

    return workdir


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Returns a function that runs the command in this process and gives its `Outcome`."""

    def run(*arguments):
        capsys.readouterr()
        status = 0
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def h100():
    """Returns an H100 that programs can be compiled for, but not run on."""
    try:
        return compile_only_devices(CARDS["h100"])[0]
    except nli_jax.InputError as error:
        pytest.skip(str(error))


@pytest.fixture
def tokamax():
    if not flash_attention.is_installed():
        pytest.skip("the fused-attention extra is not installed")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")
