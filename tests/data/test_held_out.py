"""The dev split that is held out of a training file."""

import random

import pytest

from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import read_splits
from tests import samples


def split(tmp_path, texts):
    labels = ("entailment", "neutral")
    rows = [
        {"premise": p, "hypothesis": h, "label": labels[n % 2]} for n, (p, h) in enumerate(texts)
    ]
    splits = read_splits(DataSettings(train=str(samples.write_rows(tmp_path / "train", rows))))
    assert sorted(pair.id for pair in splits["train"] + splits["dev"]) == list(range(len(texts)))
    assert len(texts) / 20 <= len(splits["dev"]) <= len(texts) / 2
    assert {pair.label for pair in splits["train"]} == set(labels)
    return splits["train"], splits["dev"]


def sentences(pairs, roles=("premise", "hypothesis")):
    return {getattr(pair, role).text.lower().rstrip(".") for pair in pairs for role in roles}


@pytest.mark.parametrize("seed", range(10))
def test_no_sentence_is_on_both_sides_in_any_role_or_spelling(seed, tmp_path):
    draw = random.Random(seed)

    def sentence(topic):
        return draw.choice(["Topic {} says {}.", "topic {} says {}"]).format(
            topic, draw.randrange(4)
        )

    train, dev = split(
        tmp_path, [(sentence(t), sentence(t)) for t in draw.choices(range(40), k=200)]
    )
    assert not sentences(train) & sentences(dev)
    assert 20 <= len(dev) < 32


@pytest.mark.parametrize("hypotheses", [3, 20])
def test_where_all_pairs_are_linked_no_hypothesis_is_on_both_sides(hypotheses, tmp_path):
    train, dev = split(tmp_path, [(f"p{p}", f"h{h}") for h in range(hypotheses) for p in range(10)])
    assert not sentences(train, ["hypothesis"]) & sentences(dev, ["hypothesis"])


def test_with_one_hypothesis_no_premise_is_on_both_sides(tmp_path):
    train, dev = split(tmp_path, [(f"p{n // 3}", "It is so.") for n in range(60)])
    assert not sentences(train, ["premise"]) & sentences(dev, ["premise"])


def test_data_that_allows_nothing_else_is_split_by_row(tmp_path):
    assert len(split(tmp_path, [("a", "b")] * 30)[1]) == 3


def test_a_training_size_takes_nested_samples_and_leaves_dev_alone(tmp_path):
    path = str(samples.write_rows(tmp_path / "train", samples.rows(100, seed=0)))
    whole, small, large, beyond = (
        read_splits(DataSettings(train=path, train_size=size)) for size in (0, 10, 30, 1000)
    )
    assert (len(small["train"]), len(large["train"])) == (10, 30)
    assert set(small["train"]) < set(large["train"]) < set(whole["train"])
    assert small["train"] != whole["train"][:10]
    assert small["dev"] == whole["dev"] and beyond == whole
