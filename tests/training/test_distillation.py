"""Real pairs that teach the source's answers."""

import logging

import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.training.preparation import dry_run
from nli_jax.training.tasks import nli
from tests import samples
from tests.stepping import first_batch

MADE = [Pair(Sentence("A cat sees a dog"), Sentence("A dog sees a cat"), "non-entailment")] * 20


@pytest.fixture
def config(assets, trained):
    def distilling(share=1.0, **changes):
        changes = {"train__init_from": str(trained("da")), "train__distillation": share} | changes
        return samples.tiny_config("da", assets, **changes)

    return distilling


def texts(assets):
    rows = samples.read_rows((assets / "train.jsonl").read_text())
    return [(row["premise"], row["hypothesis"]) for row in rows]


def test_real_pairs_mix_both_losses_and_made_pairs_have_their_label_alone(
    config, assets, trained, monkeypatch
):
    monkeypatch.setattr(nli, "added_pairs", lambda *_: MADE)
    task = samples.task(config(0.25, train__class_weights="neutral=3", train__max_steps=1))
    model, batch = samples.randomised(lambda: task.build(nnx.Rngs(0)), 0), first_batch(task)
    rows, logits = task.examples.order(8, 0)[0], np.array(model(batch.inputs, batch.syntax))
    source = samples.logits(nli_jax.load(trained("da")), texts(assets))
    assert rows.min() < task.size <= rows.max()
    expected = []
    for row, own in zip(rows, logits, strict=False):
        label = row % 2 if row < task.size else 1
        loss = -(1, 3)[label] * np.log(samples.softmax(own)[label])
        if row < task.size:
            gaps = (own - own.mean()) - (source[row] - source[row].mean())
            loss = 0.75 * loss + 0.25 * np.mean(gaps**2) / 2
        expected.append(loss)
    np.testing.assert_allclose(task.losses(model, batch, None)[:8], expected, atol=1e-5)


def test_labels_that_contradict_the_source_move_it_only_without_distillation(
    config, assets, trained, tmp_path
):
    wrong = [row | {"label": "neutral"} for row in samples.rows(40, seed=0)]
    wrong[0]["label"] = "entailment"
    data = str(samples.write_rows(tmp_path / "wrong.jsonl", wrong))

    def margins(folder):
        return np.diff(samples.logits(nli_jax.load(folder), texts(assets))).mean()

    def drift(share):
        own = config(share, data__train=data, optimizer__learning_rate=0.05)
        nli_jax.train_and_evaluate(own, tmp_path / str(share))
        return abs(margins(tmp_path / str(share)) - margins(trained("da")))

    assert drift(1.0) < drift(0.0) / 4


def test_the_source_is_asked_only_about_what_a_run_reads(config, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    own = config(train__max_steps=2)
    dry_run(own, tmp_path, None)
    for _ in range(2):  # The second finds it finished.
        nli_jax.train_and_evaluate(own, tmp_path)
    asked = [message for message in caplog.messages if message.startswith("Asking")]
    assert asked == ["Asking the source about the 16 real pairs that will be read."]


def test_a_loop_of_ones_own_still_gets_classes(config):
    assert set(next(nli_jax.Prepared(config()).batches()).targets) == {0, 1}


def test_what_cannot_be_distilled_is_refused(config, tmp_path):
    with pytest.raises(InputError, match="init_from, which is empty"):
        samples.task(config(train__init_from=""))
    with pytest.raises(InputError, match="at most 1"):
        samples.task(config(1.5))
    rows = samples.rows(12, seed=0)
    rows[0]["label"] = "contradiction"
    with pytest.raises(InputError, match="It has entailment, neutral, and the data has contra"):
        samples.task(config(data__train=str(samples.write_rows(tmp_path / "three.jsonl", rows))))
