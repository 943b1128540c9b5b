"""Checks that a model that a user registers is treated like the built-in models."""

import json
import shutil
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.config import override
from nli_jax.models import registry
from tests import samples

SOURCE = """
import jax.numpy as jnp
from flax import nnx
import nli_jax

class Bag(nnx.Module):
    def __init__(self, *, signs, heads, note, words, vector_size, classes, fusion, rngs):
        self.signs = tuple(signs)
        self.lookup = nli_jax.WordEmbedding(words, vector_size, False, 0, rngs)
        self.term = nli_jax.SyntacticTerm(fusion)
        self.head = nnx.Linear(fusion.widened(2 * vector_size), classes, rngs=rngs)

    def __call__(self, inputs, syntax, rngs=None):
        vectors, masks = self.lookup(inputs), [side.mask for side in inputs]
        both = nli_jax.align(vectors, vectors, masks, self.term(syntax))
        sums = [s * nli_jax.masked_sum(a.attended, m) for s, a, m in zip(self.signs, both, masks)]
        return self.head(nli_jax.dropout(nli_jax.late_fusion(sums, syntax), 0.1, rngs))
"""
REGISTERING = SOURCE + "\nnli_jax.register_model('bag', Bag)\n"
TEXTS = [("The cat sees a zebra", "No cat sees")]


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    forget()


def forget():
    registry._USERS_MODELS.clear()
    sys.modules.pop("my_bag", None)


def bag_config(assets, fusion="sa", name="bag", **changes):
    config = samples.tiny_config("majority", assets, syntax__fusion=fusion, **changes).unlock()
    del config["model"]
    config.model = {"name": name, "signs": (1.0, -1.0), "heads": 4, "note": None}
    config.train.max_steps = 0
    return config.lock()


def write_project(folder, config):
    folder.mkdir()
    (folder / "my_bag.py").write_text(REGISTERING)
    path = samples.write_config(folder / "bag.py", config)
    path.write_text("import my_bag\n" + path.read_text())
    return path


@pytest.mark.parametrize("fusion", ["sa", "lf"])
def test_it_trains_resumes_and_loads_once_imported(fusion, assets, command, tmp_path):
    config = write_project(tmp_path / "project", bag_config(assets, fusion))
    for flags in (["--workdir=full"], ["--workdir=resumed", "--config.train.max_steps=2"]):
        assert command(f"--config={config}", *flags).status == 0
    assert "Resuming from step 2" in command("train", f"--config={config}", "--workdir=resumed").err
    full, resumed = (
        samples.checkpoint_bits(tmp_path / n / "checkpoints/4") for n in ("full", "resumed")
    )
    assert full == resumed
    loaded = nli_jax.load("full")
    featurizer = loaded.pipeline.featurizer
    expected = featurizer.vectors.lookup(featurizer.vocabulary.entries)
    np.testing.assert_array_equal(loaded.model.lookup.table[...], expected)
    (prediction,) = loaded.predict(TEXTS)
    with pytest.raises(InputError, match="represent"):
        loaded.embed(TEXTS)
    assert f"| bag_{fusion} |" in command("report", "full").out

    forget()
    shutil.copy(tmp_path / "project/my_bag.py", tmp_path)  # In reach, and still not imported.
    words = ["predict", "--model=full", f"--premise={TEXTS[0][0]}", f"--hypothesis={TEXTS[0][1]}"]
    refusal = command(*words)
    assert refusal.status == 1 and "--import=my_bag" in refusal.err and "my_bag" not in sys.modules
    for name in ("my_bag", "project/my_bag.py", config):
        forget()
        outcome = command(*words, f"--import={name}")
        assert json.loads(outcome.out)["probabilities"] == prediction.probabilities
    assert "no file absent.py" in command(*words, "--import=absent.py").err
    assert "ModuleNotFoundError" in command(*words, "--import=absent").err


def test_a_sweep_trains_and_scores_it(assets, command, tmp_path):
    config = write_project(tmp_path / "project", bag_config(assets, "none"))
    outcome = command("sweep", f"--configs={config}", f"--evaluate={assets / 'dev.jsonl'}")
    line = json.loads(outcome.out)
    assert line["config"] == "bag" and line["dev.jsonl"] == line["dev"], outcome.err


@pytest.mark.parametrize(
    ("source", "target"), [(SOURCE, "my_bag:Bag"), (REGISTERING, "my_bag")], ids=["class", "module"]
)
def test_an_installed_package_offers_it(source, target, assets, tmp_path, monkeypatch):
    (info := tmp_path / "site/bags-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: bags\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[nli_jax.models]\nbag = {target}\nbroken = absent:X\n")
    (info.parent / "my_bag.py").write_text(source)
    monkeypatch.syspath_prepend(info.parent)
    data = nli_jax.Prepared(bag_config(assets, "none"))
    data.save(data.new_model(), "saved")
    forget()
    assert type(nli_jax.load("saved").model).__module__ == "my_bag"
    with pytest.raises(InputError, match="absent:X, which failed"):
        nli_jax.Prepared(bag_config(assets, name="broken"))
    with pytest.raises(InputError, match=r"must be bag, not 'bags'.*register_model"):
        nli_jax.Prepared(bag_config(assets, name="bags"))


def test_a_subword_model_starts_from_the_encoder(assets):
    class MeanPool(nnx.Module):
        def __init__(self, *, encoder, pooled_dropout, classes, fusion, rngs):
            self.encoder = nli_jax.build_encoder(encoder, rngs)
            self.output = nnx.Linear(fusion.widened(self.encoder.size), classes, rngs=rngs)

        def __call__(self, inputs, syntax, rngs=None):
            states = nli_jax.masked_sum(self.encoder(inputs, rngs), inputs.mask)
            return self.output(nli_jax.late_fusion([states], syntax))

    nli_jax.register_model("pool", MeanPool, reads="pieces", fusions=("none", "lf"))
    config = samples.tiny_config("bert_lf", assets, model__name="pool", train__freeze="*.pieces")
    nli_jax.train_and_evaluate(config, "run")
    expected = samples.bert_tensors()["embeddings.word_embeddings.weight"]
    np.testing.assert_array_equal(nli_jax.load("run").model.encoder.pieces[...], expected)
    config.syntax.fusion = "sa"
    with pytest.raises(InputError, match=r"pool takes syntax\.fusion none or lf"):
        nli_jax.train_and_evaluate(config, "other")


class Wide(nnx.Module):
    def __init__(self, *, classes, rngs, **_):
        self.bias = nnx.Param(jnp.zeros(classes + 1))

    def __call__(self, inputs, syntax, rngs=None):
        return jnp.tile(self.bias[...], (len(inputs.premise.ids), 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda classes: None, "cannot be built.*called with heads, note, signs, words"),
        (lambda **_: "model", "must be an nnx.Module"),
        (lambda rngs, **_: nnx.Dropout(0.1, rngs=rngs), "holds rngs.*nli_jax.dropout"),
        (lambda rngs, **_: nnx.BatchNorm(2, rngs=rngs), "holds mean"),
        (lambda **_: nnx.Dict(mask=jnp.ones(2)), "mask as a bare array"),
        (Wide, r"here \(8, 2\), but this one returned \(8, 3\)"),
    ],
)
def test_a_model_that_breaks_the_contract_is_told_how(build, message, assets):
    nli_jax.register_model("bag", build)
    with pytest.raises(InputError, match=message):
        nli_jax.train_and_evaluate(bag_config(assets, "none"), "run")


@pytest.mark.parametrize(
    "given", [("da", Wide), ("parser", Wide), ("a b", Wide), ("bag", Wide(classes=1, rngs=None))]
)
def test_a_bad_registration_is_refused(given):
    with pytest.raises(InputError):
        nli_jax.register_model(*given)


def test_its_fields_are_set_from_text_by_their_types(assets):
    config = bag_config(assets)
    override(config, "model.signs", "[0.5, -2]")
    override(config, "model.note", "3")
    assert (config.model.signs, config.model.note) == ((0.5, -2.0), 3)
