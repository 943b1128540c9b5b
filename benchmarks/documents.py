"""How well `check` finds a premise that is buried among unrelated sentences.

python -m benchmarks.documents --model=cross-encoder/nli-deberta-v3-xsmall --data=mnli
"""

import argparse
import json
import random
from collections.abc import Sequence

import nli_jax
from benchmarks.arguments import count
from nli_jax.data.pairs import Pair
from nli_jax.data.splits import gold_labels, labelled, read_source
from nli_jax.evaluation.metrics import Predictions, compare_labels, is_right
from nli_jax.runtime.process_settings import prepare_process


def buried(pair: Pair, everything: Sequence[Pair], others: int, draw: random.Random) -> str:
    """The premise at a random place among `others` of other pairs, each as a sentence."""
    unrelated = sorted(
        {other.premise.text for other in everything if other.hypothesis != pair.hypothesis}
        - {pair.premise.text}
    )
    premises = draw.sample(unrelated, others)
    premises.insert(draw.randint(0, others), pair.premise.text)
    return " ".join(text + "." * text[-1:].isalnum() for text in premises)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True, metavar="NAME[:SPLIT]|FILE")
    parser.add_argument("--claims", type=count, default=200)
    parser.add_argument("--others", type=count, default=30, help="premises around the right one")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(words)
    prepare_process()
    everything = labelled(list(read_source(arguments.data)), arguments.data)
    draw, model = random.Random(arguments.seed), nli_jax.load(arguments.model)
    pairs = draw.sample(everything, arguments.claims)
    cases = [(buried(p, everything, arguments.others, draw), p.hypothesis.text) for p in pairs]
    verdicts = [model.check(document, [claim])[0] for document, claim in cases]
    said = {
        "bare pair": model.predict([(p.premise.text, p.hypothesis.text) for p in pairs]),
        "check": verdicts,
        "truncation": model.predict(cases),
    }
    gold = gold_labels(pairs)
    names = compare_labels(model.labels, gold)
    found = [
        verdict.evidence in pair.premise.text + "."
        or pair.premise.text[:40] in verdict.evidence
        or pair.premise.text[-40:] in verdict.evidence
        for verdict, pair in zip(verdicts, pairs, strict=True)
    ]
    results = {
        way: is_right(Predictions(model.labels, [each.label for each in own]), gold, names).mean()  # type: ignore[attr-defined]
        for way, own in said.items()
    }
    lengths = sorted(model.pipeline.length_of(document) for document, _ in cases)
    summary = {"evidence": sum(found) / len(found), "median_length": lengths[len(lengths) // 2]}
    print(json.dumps(results | summary))


if __name__ == "__main__":
    main()
