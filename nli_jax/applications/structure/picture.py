"""Draws what the trees say of one pair: the answer, its reason, and each word's polarity."""

import dataclasses
import textwrap

from matplotlib.figure import Figure

from nli_jax.applications.structure.corrector import Corrector
from nli_jax.data.pairs import DEFAULT_MAX_TOKENS, Pair
from nli_jax.evaluation.explain.drawing import GREY, draw_tree, printable
from nli_jax.inference.scorer import PairScorer, Prediction
from nli_jax.syntax.parsers import bundled_parser
from nli_jax.syntax.polarity import Polarity, polarities
from nli_jax.syntax.tree import Tree
from parser_port.parser import Parse
from parser_port.tokenizer import tokenize

_MARKS = {Polarity.UPWARD: "↑", Polarity.DOWNWARD: "↓", Polarity.NEITHER: "="}
_LEGEND = "Under each word: ↑ it may be widened, ↓ it may be narrowed, = neither."


def _answer(prediction: Prediction) -> str:
    return f"{printable(prediction.label)} ({prediction.probabilities[prediction.label]:.1%})"


def _parses(pair: Pair) -> list[Parse]:
    tokens = [tokenize(s.text, DEFAULT_MAX_TOKENS)[:DEFAULT_MAX_TOKENS] for s in pair.sentences]
    return bundled_parser().parse(tokens)


def draw_structure(checkpoint: PairScorer, pair: Pair) -> Figure:
    """Returns a figure of both trees, in which the words that the reason names have red arcs."""
    ((_, logits),) = checkpoint.stream_logits([pair])
    corrector, before = Corrector(checkpoint), checkpoint.from_logits(logits)
    (finding,) = corrector.findings([(pair, before)])
    after = corrector.overturned(before, finding) if finding else before
    trees = finding.trees if finding else map(Tree.of, _parses(pair))
    notes = ["The trees give no cause to change the model's answer.", _LEGEND]
    if finding:
        reason = "".join(map(printable, finding.reason))
        notes[:1] = [*textwrap.wrap(reason, 80), f"The model alone says {_answer(before)}."]
    figure, top = Figure(figsize=(1, 1)), -0.1  # Its coordinates are inches.
    figure.text(0, 0, f"The answer is {_answer(after)}", size=14, weight="bold")
    for note in notes:
        top -= 0.2
        figure.text(0, top, note, color=GREY if note == _LEGEND else "black")
    marked = finding.marked if finding else ((), ())
    for title, tree, words in zip(("Premise", "Hypothesis"), trees, marked, strict=True):
        figure.text(0, top - 0.4, title if tree.tokens else f"{title}: empty", weight="bold")
        top -= 0.5
        if tree.tokens:
            marks = [_MARKS[polarity] for polarity in polarities(tree)]
            statuses = ["clashes" if word in words else "agrees" for word in tree.positions]
            top = draw_tree(figure, top, dataclasses.replace(tree.as_parse(), tags=marks), statuses)
    return figure
