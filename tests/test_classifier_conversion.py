import json

import numpy as np
import pytest

import nli_jax
from tests import samples
from tests.test_allennlp_conversion import convert

TEXTS = [("The cats chases a dog.", "No bird"), ("Unlike a hen, Zoë sees", "A cow")]
NAMES = {0: "CONTRADICTION", 1: "NEUTRAL", 2: "ENTAILMENT"}


def save_classifier(torch, folder, kind="bert", names=NAMES):
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import AutoConfig, AutoModelForSequenceClassification

    sizes = {key: value for key, value in samples.TINY_BERT.items() if key != "model_type"}
    folder.mkdir()
    if kind == "bert":
        samples.write_tokenizer(folder)
    else:
        pieces = [
            "<s>",
            "<pad>",
            "</s>",
            "<unk>",
            "<mask>",
            "Ġa",
            "he",
            *sorted(ByteLevel.alphabet()),
        ]
        (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
        (folder / "merges.txt").write_text("#version: 0.2\nĠ a\nh e\n", encoding="utf-8")
        sizes |= {"vocab_size": len(pieces), "type_vocab_size": 1, "layer_norm_eps": 1e-5}
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_config(
        AutoConfig.for_model(kind, **sizes, id2label=names)
    )
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    model.save_pretrained(folder)
    return folder


def transformers_logits(torch, source):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, loading = AutoModelForSequenceClassification.from_pretrained(
        source, output_loading_info=True
    )
    assert not loading["missing_keys"]
    inputs = AutoTokenizer.from_pretrained(source)(
        *map(list, zip(*TEXTS, strict=True)), padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        return model.eval()(**inputs).logits.numpy(), list(model.config.id2label.values())


@pytest.mark.parametrize(
    "kind",
    ["bert", "roberta", pytest.param("cross-encoder/nli-MiniLM2-L6-H768", marks=samples.needs_hub)],
)
def test_logits_survive_convert_and_export(kind, torch, command, tmp_path):
    source = kind if "/" in kind else save_classifier(torch, tmp_path / "source", kind)
    expected, names = transformers_logits(torch, source)
    predictor = convert(command, source, tmp_path / "ours")
    assert predictor.labels == [name.lower() for name in names]
    np.testing.assert_allclose(samples.logits(predictor, TEXTS), expected, atol=1e-4, rtol=0)
    assert (
        command("export", f"--model={tmp_path / 'ours'}", f"--output={tmp_path / 'back'}").status
        == 0
    )
    exported, exported_names = transformers_logits(torch, tmp_path / "back")
    np.testing.assert_allclose(exported, expected, atol=1e-6)
    assert exported_names == predictor.labels


@pytest.mark.parametrize(("name", "kind"), [("bert_lf", "bert"), ("bert_sa", "roberta")])
def test_fine_tuning_with_fusion_starts_from_the_converted_logits(
    name, kind, torch, command, assets, tmp_path
):
    source = convert(command, save_classifier(torch, tmp_path / "source", kind), tmp_path / "ours")
    config = samples.tiny_config(name, assets, train__init_from=str(tmp_path / "ours"))
    config.train.max_steps = 1  # The first step's rate is 0.
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    tuned = samples.logits(nli_jax.load(tmp_path / "run"), TEXTS)
    np.testing.assert_allclose(tuned, samples.logits(source, TEXTS)[:, [2, 1]], atol=1e-5)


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
