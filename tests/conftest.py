import gc
import os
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


@pytest.fixture(scope="session", autouse=True)
def isolated(request, tmp_path_factory):
    """No test reads the user's data or writes the user's cache."""
    os.environ["NLI_JAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("NLI_JAX_DATA", None)
    # Many tests compile the same small programs, so all workers and their children share them.
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    compiled = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "compiled"))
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
def assets(tmp_path_factory):
    """Sample splits, word vectors, a parser and a BERT, all tiny."""
    folder = tmp_path_factory.mktemp("assets")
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
    return folder


@pytest.fixture(scope="session")
def trained(assets, tmp_path_factory):
    """Gives the workdir of a short run of a named config. Tests must not change it."""
    workdirs = {}

    def workdir(name):
        if name not in workdirs:
            path = tmp_path_factory.mktemp(name)
            config = samples.tiny_config(name, assets)
            if config.model.name == "mtdnn":
                config.encoder = str(workdir("mtdnn_multitask"))
            nli_jax.train_and_evaluate(config, path)
            workdirs[name] = path
        return workdirs[name]

    return workdir


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def run(*words):
        capsys.readouterr()
        status = 0
        try:
            cli.main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def h100():
    """A device that only compiles."""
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
