"""Checks what every NLI config must do. A new file in configs/ is picked up automatically."""

import functools
import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import nli_jax
import parser_port
from nli_jax.config import config_names
from nli_jax.data.flat import filled
from nli_jax.data.pairs import Pair, Sentence
from parser_port.io import weights
from tests import samples

TEXTS = [
    ("The cat sees a dog", "A cat sees"),
    ("", ""),
    ("cat", ""),
    ("", "dog"),
    ("Zebra", "blick"),
    (
        "The big big big fox chases no hen . The cow likes a yak",
        "Unlike cats, the dogs see a bird .",
    ),
]
PAIRS = [Pair(Sentence(premise), Sentence(hypothesis)) for premise, hypothesis in TEXTS]


# Each of these is another config with a part less, or with other data.
LEFT_OUT = ("parser", "quickstart", "deberta", "deberta_base", "re2", "tree_robust", "bert_robust")


@pytest.fixture(scope="module", params=[n for n in config_names() if n not in LEFT_OUT])
def workdir(request, trained):
    return trained(request.param)


@pytest.fixture(scope="module")
def loaded(workdir):
    return nli_jax.load(workdir)


@pytest.fixture(scope="module")
def predictor(loaded):
    """Returns the trained pipeline with random weights, large enough for any leak to show."""
    pipeline = loaded.pipeline
    return nli_jax.Predictor(pipeline, samples.randomised(lambda: pipeline.build(nnx.Rngs(0)), 3))


@pytest.fixture(scope="module")
def parser_fingerprint(assets):
    return parser_port.load(assets / "parser").fingerprint


@functools.partial(jax.jit, static_argnums=1)  # Configs with equal models share one program.
@jax.grad
def gradients(params, graph, frozen, batch):
    logits = nnx.merge(graph, params, frozen)(batch.inputs, batch.syntax)
    return optax.softmax_cross_entropy_with_integer_labels(logits, np.zeros(8, int)).mean()


def test_finite_gradients_reach_every_parameter(predictor):
    graph, params, frozen = nnx.split(predictor.model, nnx.Param, ...)
    batch = predictor.pipeline.prepare(PAIRS).batch(filled(np.arange(len(PAIRS)), 8))
    found = jax.device_get(gradients(params, graph, frozen, batch))
    for path, gradient in jax.tree.leaves_with_path(found):
        name = jax.tree_util.keystr(path)
        assert np.isfinite(gradient).all(), name
        # A softmax ignores the shift that a key's bias gives all of its scores.
        assert np.any(gradient) or "['key']['bias']" in name, name


def test_training_leaves_the_parser_alone(loaded, parser_fingerprint):
    parser = loaded.pipeline.parser
    spec = loaded.pipeline.spec
    fused = spec.fusion.kind != "none" and not spec.noise
    assert (parser is not None) == (fused or spec.name in ("tree", "dgem"))
    if parser:
        assert parser.fingerprint == parser_fingerprint
    assert not any("parser" in name for name in weights.to_arrays(loaded.model))


def test_a_pair_scores_the_same_alone_padded_or_in_any_batch(predictor):
    def logits(pairs):
        return predictor.logits(predictor.pipeline.prepare(pairs))

    together = logits(PAIRS)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(logits(PAIRS[::-1] * 6)[:6], together[::-1], atol=1e-4)
    for pair, expected in zip(PAIRS[:5], together, strict=False):
        np.testing.assert_allclose(logits([pair])[0], expected, atol=1e-4)


def test_a_moved_model_folder_predicts_the_same(workdir, loaded, session_folder, tmp_path):
    moved = shutil.copytree(workdir / "model", tmp_path / "moved")
    assert nli_jax.load(moved).predict(TEXTS) == loaded.predict(TEXTS)
    # The run's inputs, workdir and cache cannot be hidden, since other workers are reading them.
    # But they all lie in `session_folder`, and a model that never names it cannot depend on them.
    for file in filter(Path.is_file, moved.rglob("*")):
        assert f"{session_folder.name}/".encode() not in file.read_bytes(), file


def test_cached_and_fresh_syntax_agree(predictor):
    fresh, first, cached = (
        predictor.logits(predictor.pipeline.prepare(PAIRS, cache=c)) for c in (False, True, True)
    )
    np.testing.assert_allclose(first, fresh, atol=1e-6)
    np.testing.assert_array_equal(cached, first)


def test_syntax_changes_the_logits_exactly_when_a_parser_is_read(predictor):
    def logits(tag, parse=True):
        sentences = (Sentence(t, tuple(t.split()), (tag,) * len(t.split())) for t in TEXTS[0])
        return predictor.logits(predictor.pipeline.prepare([Pair(*sentences)], parse=parse))

    # Other tags move the tiny parser's states, but not its trees.
    other = logits("NN", parse=predictor.pipeline.spec.fusion.kind != "none")
    assert np.array_equal(logits("DT"), other) == (predictor.pipeline.parser is None)


def test_logits_give_the_probabilities_and_embeddings_give_the_logits(predictor):
    results = predictor.predict(TEXTS)
    logits = np.array([[result.logits[label] for label in predictor.labels] for result in results])
    np.testing.assert_array_equal(logits, samples.logits(predictor, TEXTS))
    probabilities = [list(result.probabilities.values()) for result in results]
    np.testing.assert_allclose(samples.softmax(logits), probabilities)
    # One variant of each family, since embedding compiles the model again.
    if predictor.pipeline.spec.variant in ("da_sa", "esim_lf", "deiste_sa", "bert_lf"):
        np.testing.assert_allclose(
            predictor.model.output(predictor.embed(TEXTS)), logits, atol=1e-4
        )
        assert predictor.embed([]).shape == (0, predictor.model.output.in_features)
