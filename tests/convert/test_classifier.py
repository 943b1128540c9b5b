import dataclasses
import itertools

import huggingface_hub
import numpy as np
import pytest

import nli_jax
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.pairs import Pair, Sentence
from parser_port.io import weights
from parser_port.io.storage import read_json
from tests import samples
from tests.checkpoints import change_json, save_classifier, transformers_logits
from tests.convert.test_allennlp import convert

TEXTS = [("The cats chases a dog.", "No bird"), ("Unlike a hen, Zoë sees", "A cow")]


@samples.needs_hub
def test_a_hub_name_predicts_as_transformers_does(torch):
    name = "cross-encoder/nli-deberta-v3-xsmall"
    expected, _ = transformers_logits(torch, name, TEXTS)
    np.testing.assert_allclose(samples.logits(nli_jax.load(name), TEXTS), expected, atol=1e-4)


def test_the_model_card_has_labels_data_and_scores(trained, command, tmp_path):
    assert command("export", f"--model={trained('bert')}", f"--output={tmp_path}").status == 0
    card = (tmp_path / "README.md").read_text()
    results = read_json(trained("bert") / "results.json")
    assert "| 1 | neutral |" in card and "from bert on 30 pairs of train.jsonl" in card
    assert f"| test | test.jsonl | 37 | {100 * results['test']['accuracy']:.1f} |" in card
    assert huggingface_hub.ModelCard(card).data.library_name == "transformers"


def test_unnamed_classes_need_labels(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source", names={i: f"LABEL_{i}" for i in range(3)})
    words = ["convert", f"--source={source}", f"--output={tmp_path / 'out'}"]
    assert "--labels" in command(*words).err
    assert "3 classes" in command(*words, "--labels=a,b").err
    assert not (tmp_path / "out").exists()
    assert "Loaded: 41 tensors" in command(*words, "--labels=entails,neutral,contradiction").out
    assert nli_jax.load(tmp_path / "out").labels == ["entailment", "neutral", "contradiction"]


def test_an_encoder_without_a_head_is_not_converted(assets, command, tmp_path):
    outcome = command("convert", f"--source={assets / 'bert'}", f"--output={tmp_path / 'out'}")
    assert "--config.encoder" in outcome.err


@pytest.mark.parametrize(("name", "message"), [("bert_lf", "fusion lf"), ("da", "holds da")])
def test_export_refuses_what_transformers_cannot_run(name, message, trained, command, tmp_path):
    assert (
        message in command("export", f"--model={trained(name)}", f"--output={tmp_path / 'o'}").err
    )


@pytest.mark.parametrize(("source", "name"), [("da_sa", "da"), ("da", "esim"), ("da", "bert")])
def test_fine_tuning_under_another_config_names_the_right_one(
    source, name, trained, assets, tmp_path
):
    config = samples.tiny_config(name, assets, train__init_from=str(trained(source)))
    with pytest.raises(nli_jax.InputError, match=f"--config={source} "):
        nli_jax.train_and_evaluate(config, tmp_path)


def test_the_tokenizer_decides_segments_length_and_truncation_side(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    change_json(
        source / "tokenizer_config.json",
        model_input_names=["input_ids", "attention_mask"],
        model_max_length=10,
        truncation_side="left",
    )
    texts = [*TEXTS, ("the cat sees a hen", "no big fox likes a cow .")]
    expected, _ = transformers_logits(torch, source, texts)
    predictor = convert(command, source, tmp_path / "converted")
    np.testing.assert_allclose(samples.logits(predictor, texts), expected, atol=1e-4, rtol=0)
    command("export", f"--model={tmp_path / 'converted'}", f"--output={tmp_path / 'back'}")
    np.testing.assert_allclose(transformers_logits(torch, tmp_path / "back", texts)[0], expected)


@pytest.mark.parametrize(("length", "side"), [(9, "right"), (10, "right"), (10, "left")])
def test_pairs_of_any_lengths_are_truncated_as_in_transformers(length, side, tmp_path):
    from transformers import AutoTokenizer

    source = samples.write_bert(tmp_path / "bert")
    change_json(source / "tokenizer_config.json", model_max_length=length, truncation_side=side)
    sentences = [" ".join(samples.WORDS[:count]) for count in range(1, 14)]
    texts = list(itertools.product(sentences, repeat=2))
    featurizer = dataclasses.replace(Checkpoint(str(source)).featurizer(), longer_gains=True)
    encoded = featurizer.encode([Pair(*map(Sentence, t)) for t in texts])
    inputs = encoded.stack(np.arange(len(texts)), (length,))
    expected = AutoTokenizer.from_pretrained(source)(texts, truncation=True, padding=True)
    assert inputs.ids.tolist() == expected["input_ids"]
    assert inputs.segments.tolist() == expected["token_type_ids"]


@pytest.mark.parametrize("problem", ["multi_label_classification", "regression"])
def test_a_head_without_a_softmax_is_refused(problem, torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    change_json(source / "config.json", problem_type=problem)
    assert problem in command("convert", f"--source={source}", f"--output={tmp_path / 'o'}").err


def test_a_wrapped_model_with_the_labels_of_another_head_converts(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    expected, _ = transformers_logits(torch, source, TEXTS)
    tensors = weights.read_arrays(source / "model.safetensors")
    wrapped = {f"module._orig_mod.{name}": array for name, array in tensors.items()}
    weights.write_arrays(source / "model.safetensors", wrapped)
    change_json(source / "config.json", id2label={"0": "bad", "1": "good"})
    words = ["convert", f"--source={source}", f"--output={tmp_path / 'out'}"]
    assert "its 3 classes" in command(*words).err
    assert command(*words, "--labels=contradiction,neutral,entailment").status == 0
    found = samples.logits(nli_jax.load(tmp_path / "out"), TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)
