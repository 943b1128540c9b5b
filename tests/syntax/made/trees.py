"""Trees written out in full, so that the rules' tests do not depend on a parser."""

from nli_jax.syntax.made.phrases import Clause
from nli_jax.syntax.tree import Tree


def tree(written):
    """Builds a tree from word/tag/head/relation entries, with heads counted from 1."""
    tokens, tags, heads, relations = zip(*(w.split("/") for w in written.split()), strict=True)
    return Tree(tokens, tags, tuple(int(head) - 1 for head in heads), relations)


def clause(written):
    return Clause.of(tree(written))


DELAYED = "The/DT/2/det storm/NN/3/nsubj delayed/VBD/0/root the/DT/5/det ferry/NN/3/obj"
WAS_DELAYED = (
    "The/DT/2/det ferry/NN/4/nsubj:pass was/VBD/4/aux:pass delayed/VBN/0/root by/IN/7/case "
    "the/DT/7/det storm/NN/4/obl:agent"
)
LEAKS = "The/DT/2/det tap/NN/3/nsubj leaks/VBZ/0/root ./PUNCT/3/punct"
ROSE = "Prices/NNS/2/nsubj rose/VBD/0/root sharply/RB/2/advmod"
MOVED = (
    "The/DT/3/det tall/JJ/3/amod clerk/NN/4/nsubj moved/VBD/0/root the/DT/6/det lamp/NN/4/obj "
    "to/IN/9/case the/DT/9/det desk/NN/4/obl"
)
HIT = (
    "The/DT/3/det old/JJ/3/amod ferry/NN/4/nsubj hit/VBD/0/root the/DT/7/det long/JJ/7/amod "
    "pier/NN/4/obj"
)
KEYS = (
    "The/DT/2/det keys/NNS/7/nsubj to/IN/5/case the/DT/5/det shed/NN/2/nmod are/VBP/7/cop "
    "rusty/JJ/0/root"
)
