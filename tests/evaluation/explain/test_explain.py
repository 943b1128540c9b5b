"""`predict --explain`: the numbers behind the picture, what is drawn, and the files."""

import dataclasses
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from flax import nnx
from matplotlib.colors import to_hex

import nli_jax
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.evaluation.explain.arcs import arc_statuses
from nli_jax.evaluation.explain.drawing import ARC_STYLES, MAX_TOKENS, Drawing
from nli_jax.evaluation.explain.explanation import explain
from nli_jax.evaluation.explain.picture import draw
from nli_jax.models.attention import Alignment
from parser_port.parser import Parse
from tests import samples
from tests.samples import softmax

TEXTS = ("The big cat sees a big zebra", "No dog likes")
OPTIONS = ("--premise", TEXTS[0], "--hypothesis", TEXTS[1])


def explained(predictor, texts=TEXTS):
    return explain(predictor, Pair(*map(Sentence, texts)))


def random_predictor(name, assets, **changes):
    pipeline = samples.task(samples.tiny_config(name, assets, **changes)).pipeline
    return nli_jax.Predictor(pipeline, samples.randomised(lambda: pipeline.build(nnx.Rngs(0)), 3))


def heat_maps(figure):
    titled = (axes for axes in figure.axes if axes.get_title())
    return {a.get_title().split("\n")[0]: np.asarray(a.collections[0].get_array()) for a in titled}


@pytest.fixture(scope="module")
def predictor(assets):
    return random_predictor("da_sa", assets, syntax__scale=9.0)


@pytest.mark.parametrize(
    ("name", "changes", "titles"),
    [
        ("da_lf", {}, "Word Premise Hypothesis"),
        ("da_sa_noise", {}, "Word Noise Premise Hypothesis"),
        ("esim_sa", {"model__attention_kernel": "pallas"}, "Word Syntactic Premise Hypothesis"),
        ("deiste_sa", {"model__wiring": "paper"}, "Word Syntactic Premise"),
        ("deiste_no_representation", {"syntax__fusion": "lf"}, "Word"),
    ],
)
def test_the_drawn_alignment_gives_the_models_prediction(name, changes, titles, assets):
    predictor = random_predictor(name, assets, **changes)
    explanation = explained(predictor)
    drawn = heat_maps(draw(explanation))
    assert [title.split()[0] for title in drawn] == titles.split()
    parts = sum(values for title, values in drawn.items() if title.endswith("part"))
    assert np.ptp(explanation.scores - parts) < 1e-5

    def as_drawn(keys, values, masks, bias):
        """Attention that ignores the model's keys and bias."""
        scores, rows, columns = (
            np.pad(matrix, [(0, m.shape[1] - n) for m, n in zip(masks, matrix.shape, strict=True)])[
                None
            ]
            for matrix in (
                explanation.scores,
                *(drawn.get(f"{side} attends", 0 * parts) for side in ("Premise", "Hypothesis")),
            )
        )
        return Alignment(scores, rows @ values[1]), Alignment(scores.mT, columns.mT @ values[0])

    (expected,) = predictor.predict([TEXTS])
    model = nnx.clone(predictor.model)
    model.align = as_drawn
    (replayed,) = nli_jax.Predictor(predictor.pipeline, model).predict([TEXTS])
    assert replayed.probabilities == pytest.approx(expected.probabilities, abs=1e-6)
    assert explanation.prediction == expected


def test_the_syntactic_part_and_the_trees_are_the_models_parsers(predictor):
    explanation, parser = explained(predictor), predictor.pipeline.parser
    premise, hypothesis = parser.encode(TEXTS)
    np.testing.assert_allclose(explanation.syntax, 9 * premise @ hypothesis.T, atol=1e-5)
    assert explanation.trees == parser.parse(TEXTS)


def test_start_and_end_marks_have_rows_but_no_syntax(predictor):
    featurizer = dataclasses.replace(
        predictor.pipeline.featurizer, start_tokens=["<s>"], end_tokens=["."]
    )
    pipeline = dataclasses.replace(predictor.pipeline, featurizer=featurizer)
    marked = explained(nli_jax.Predictor(pipeline, predictor.model))
    assert marked.tokens[1] == ["<s>", "No", "dog", "likes", "."]
    np.testing.assert_allclose(marked.syntax, np.pad(explained(predictor).syntax, 1))


def test_arrows_go_from_head_to_dependent_and_nest(predictor):
    tree = Parse(["the", "big", "cat", "sat"], ["DT"] * 4, [3, 3, 4, 0], ["a", "b", "c", "root"])
    axes = draw(dataclasses.replace(explained(predictor), trees=[tree] * 2)).axes[-1]
    places = {text.get_text(): text.get_position() for text in axes.texts}
    centres = np.array([places[token][0] for token in tree.tokens])
    ends = [arrow.get_path().vertices[[0, -3], 0] for arrow in axes.patches]  # Tail and tip.
    joined = [[np.abs(centres - x).argmin() for x in arrow] for arrow in ends]
    assert joined == [[2, 0], [2, 1], [3, 2], [3, 3]]
    assert places["root"][1] > places["a"][1] > places["b"][1] == places["c"][1]


def test_arcs_agree_clash_or_lack_a_match_and_are_drawn_so(assets):
    words = ["the", "cat", "sees", "big", "dogs"], ["dogs", "see", "the", "cat"]
    trees = [
        Parse(words[0], ["NN"] * 5, [2, 3, 0, 5, 3], ["det", "nsubj", "root", "amod", "obj"]),
        Parse(words[1], ["NN"] * 4, [2, 0, 4, 2], ["nsubj", "root", "det", "obj"]),
    ]
    scores = np.array([[float(p[:3] == h[:3]) for h in words[1]] for p in words[0]])
    explanation = explained(random_predictor("tree", assets), list(map(" ".join, words)))
    np.testing.assert_allclose(
        explanation.words + explanation.syntax, explanation.scores, atol=1e-5
    )
    explanation = dataclasses.replace(explanation, trees=trees, scores=scores)
    expected = "agrees clashes agrees unmatched clashes", "clashes agrees agrees clashes"
    assert explanation.statuses == [side.split() for side in expected]
    for axes, statuses in zip(draw(explanation).axes[-2:], expected, strict=True):
        colours = [to_hex(arrow.get_edgecolor()) for arrow in axes.patches]
        assert colours == [ARC_STYLES[status]["color"] for status in statuses.split()]
    assert arc_statuses(trees[0], Parse([], [], [], []), np.zeros((5, 0))) == ["unmatched"] * 5


def test_a_long_sentence_is_cropped_after_the_softmax(predictor):
    explanation = explained(predictor, ("the cat sees a dog " * 18, "cat"))
    figure = draw(explanation)
    expected = softmax(explanation.scores, axis=0)[:MAX_TOKENS]
    np.testing.assert_allclose(heat_maps(figure)["Hypothesis attends"], expected, atol=1e-6)
    assert any("read 90 and 1 tokens" in text.get_text() for text in figure.texts)


def svg_texts(path):
    return [text.text for text in ElementTree.parse(path).iterfind(".//{*}text")]


@pytest.mark.parametrize("texts", [("", "cat"), ("cat", " "), ("", "")])
def test_an_empty_sentence_is_named(texts, predictor, tmp_path):
    Drawing(lambda: draw(explained(predictor, texts))).save(tmp_path / "a.svg")
    found = svg_texts(tmp_path / "a.svg")
    assert ["Premise: empty" in found, "Hypothesis: empty" in found] == [t != "cat" for t in texts]


def test_text_stays_text(predictor, tmp_path):
    tokens = ("$x^2$", r"$\oops{$", "<b>&amp;", "猫", "a\x01b", "w" * 5000)
    explanation = explain(predictor, Pair(Sentence("", tokens), Sentence("cat")))
    Drawing(lambda: draw(explanation)).save(tmp_path / "a.svg")
    found = svg_texts(tmp_path / "a.svg")
    for shown in (*tokens[:4], "a\ufffdb", "w" * 23 + "…"):
        assert found.count(shown) == 3, shown  # Beside the parts and the weights, and in the tree.


@pytest.mark.parametrize(
    ("suffix", "start"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_the_command_draws_and_still_predicts(suffix, start, command, trained, tmp_path):
    path = tmp_path / "new" / f"pair.{suffix}"
    outcome = command("predict", "--model", trained("da_sa"), *OPTIONS, "--explain", path)
    assert (outcome.status, path.read_bytes()[: len(start)]) == (0, start)
    (expected,) = nli_jax.load(trained("da_sa")).predict([TEXTS])
    assert json.loads(outcome.out)["probabilities"] == expected.probabilities


@pytest.mark.parametrize(
    ("options", "name", "message"),
    [(OPTIONS, "a.jpg", ".png, .svg or .pdf"), (("--input", "-"), "a.png", "one pair")],
)
def test_mistakes_are_refused_before_a_model_is_opened(options, name, message, command, tmp_path):
    outcome = command("predict", "--model", tmp_path, *options, "--explain", tmp_path / name)
    assert outcome.status and message in outcome.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["bert_sa", "premise_only"])
def test_a_model_without_one_alignment_is_refused(name, assets):
    with pytest.raises(nli_jax.InputError, match="no single alignment"):
        explained(random_predictor(name, assets))


def test_content_words_set_the_scale_and_function_words_shrink(assets):
    texts, tags = ["The cat sees no dog .", "A cat ."], ["DT NN VBZ DT NN .", "DT NN ."]
    sentences = (
        Sentence(s, tuple(s.split()), tuple(t.split())) for s, t in zip(texts, tags, strict=True)
    )
    explanation = explain(random_predictor("da_lf", assets), Pair(*sentences))
    assert [side.tolist() for side in explanation.content] == [[0, 1, 1, 1, 1, 0], [0, 1, 0]]
    explanation = dataclasses.replace(explanation, words=explanation.words.copy())
    explanation.words[-1, -1] = 1000
    (mesh,) = draw(explanation).axes[0].collections
    assert mesh.norm.vmax <= np.ptp(explanation.words[1:5, 1])
    widths = np.diff(mesh.get_coordinates()[0, :, 0])
    assert widths[0] == pytest.approx(widths[2]) and widths[0] < widths[1] / 2
