import dataclasses
import functools
import http.server
import itertools
import json
import threading

import huggingface_hub
import numpy as np
import pytest

import nli_jax
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.pairs import Pair, Sentence
from parser_port.io import weights
from tests import samples
from tests.convert.test_allennlp import convert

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


def transformers_logits(torch, source, texts=TEXTS):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, loading = AutoModelForSequenceClassification.from_pretrained(
        source, output_loading_info=True
    )
    assert not loading["missing_keys"]
    inputs = AutoTokenizer.from_pretrained(source)(
        *map(list, zip(*texts, strict=True)), padding=True, truncation=True, return_tensors="pt"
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


def change_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def test_the_tokenizer_decides_segments_length_and_the_side_to_cut(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    change_json(
        source / "tokenizer_config.json",
        model_input_names=["input_ids", "attention_mask"],
        model_max_length=10,
        truncation_side="left",
    )
    texts = [*TEXTS, ("the cat sees a hen", "no big fox likes a cow .")]
    expected, _ = transformers_logits(torch, source, texts)
    predictor = convert(command, source, tmp_path / "ours")
    np.testing.assert_allclose(samples.logits(predictor, texts), expected, atol=1e-4, rtol=0)
    command("export", f"--model={tmp_path / 'ours'}", f"--output={tmp_path / 'back'}")
    np.testing.assert_allclose(transformers_logits(torch, tmp_path / "back", texts)[0], expected)


@pytest.mark.parametrize(("length", "side"), [(9, "right"), (10, "right"), (10, "left")])
def test_pairs_of_any_lengths_are_cut_as_transformers_cuts_them(length, side, tmp_path):
    from transformers import AutoTokenizer

    source = samples.write_bert(tmp_path / "bert")
    change_json(source / "tokenizer_config.json", model_max_length=length, truncation_side=side)
    sentences = [" ".join(samples.WORDS[:count]) for count in range(1, 14)]
    texts = list(itertools.product(sentences, repeat=2))
    reader = dataclasses.replace(Checkpoint(str(source)).reader(), longer_gains=True)
    encoded = reader.encode([Pair(*map(Sentence, t)) for t in texts])
    ours = encoded.stack(np.arange(len(texts)), (length,))
    theirs = AutoTokenizer.from_pretrained(source)(texts, truncation=True, padding=True)
    assert ours.ids.tolist() == theirs["input_ids"]
    assert ours.segments.tolist() == theirs["token_type_ids"]


@pytest.mark.parametrize("problem", ["multi_label_classification", "regression"])
def test_a_head_that_is_no_softmax_is_refused(problem, torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    change_json(source / "config.json", problem_type=problem)
    assert problem in command("convert", f"--source={source}", f"--output={tmp_path / 'o'}").err


def test_a_wrapped_model_with_the_labels_of_another_head_converts(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    expected, _ = transformers_logits(torch, source)
    tensors = weights.read_arrays(source / "model.safetensors")
    wrapped = {f"module._orig_mod.{name}": array for name, array in tensors.items()}
    weights.write_arrays(source / "model.safetensors", wrapped)
    change_json(source / "config.json", id2label={"0": "bad", "1": "good"})
    words = ["convert", f"--source={source}", f"--output={tmp_path / 'out'}"]
    assert "its 3 classes" in command(*words).err
    assert command(*words, "--labels=contradiction,neutral,entailment").status == 0
    found = samples.logits(nli_jax.load(tmp_path / "out"), TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


def test_the_hubs_own_reason_reaches_the_user(command, tmp_path, monkeypatch):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        local = functools.partial(huggingface_hub.snapshot_download, endpoint=address, token=False)
        monkeypatch.setattr(huggingface_hub, "snapshot_download", local)
        outcome = command("convert", "--source=nobody/mistyped", f"--output={tmp_path / 'o'}")
        server.shutdown()
    assert "Repository Not Found" in outcome.err and "private or gated" in outcome.err
