"""Finds out whether a checkpoint can read a premise of several paragraphs.

One that was trained only on single sentences, as in SNLI and MNLI, rejects true claims about a
long premise. Its config does not say so, so it is given a short test.
"""

import weakref

import numpy as np

from nli_jax.data.labels import ENTAILMENT, entailment_classes
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.inference.scorer import PairScorer

_PREMISE = (
    "The town council of Eskdale met on Tuesday evening to discuss the future of the old mill, "
    "which has stood empty since a flood in 2011. About sixty residents came, and several spoke "
    "against a plan to turn the building into flats. Councillor Ruth Adeyemi said that repairs to "
    "the roof alone would cost 400,000 pounds, and that no grant had been offered so far. A local "
    "history society proposed a museum of weaving instead, to be run by volunteers at weekends. "
    "After three hours of debate, the council voted to put off its decision until the spring. In "
    "other business, members agreed to replace the lamps along the river path, and heard that the "
    "library will close for two weeks in August while its heating is renewed. The bus company has "
    "withdrawn the evening service to Harwick, blaming a shortage of drivers, and the mayor "
    "promised to write to its director. The next meeting will be held in the school hall, because "
    "the council chamber is being painted."
)
_TRUE_CLAIMS = (
    "A history society suggested turning the old mill into a weaving museum.",
    "The evening bus to Harwick no longer runs.",
    "The council postponed its decision on the mill.",
)
_SURE = 0.98
_results: weakref.WeakKeyDictionary[PairScorer, bool] = weakref.WeakKeyDictionary()


def reads_long_premises(scorer: PairScorer) -> bool:
    """Returns whether the model is sure of three true claims about a text of 200 tokens."""
    if scorer not in _results:
        pipeline, entailment = scorer.pipeline, entailment_classes(scorer.labels).index(ENTAILMENT)
        fits = pipeline.length_of(_PREMISE) <= min(map(pipeline.tokens_left_beside, _TRUE_CLAIMS))
        pairs = [Pair(Sentence(_PREMISE), Sentence(claim)) for claim in _TRUE_CLAIMS]
        _results[scorer] = fits and all(
            np.exp(scores[entailment]) > _SURE for _, scores in scorer.score(pairs)
        )
    return _results[scorer]
