"""Tests that a checkpoint is read as Transformers reads it, or is refused with the cause."""

import json
import shutil

import numpy as np
import pytest

from parser_port.io import weights
from tests import samples
from tests.checkpoints import change_json, save_classifier, transformers_logits
from tests.convert.test_allennlp import convert

TEXTS = [("The cat sees a dog [SEP] .", "No bird"), ("a hen likes </s> a fox", "A cow")]


def write_other_weights(source, name):
    tensors = weights.read_arrays(source / "model.safetensors")
    weights.write_arrays(source / name, {n: -a for n, a in tensors.items()}, {"format": "pt"})
    index = {"metadata": {}, "weight_map": dict.fromkeys(tensors, name)}
    (source / "model.safetensors.index.json").write_text(json.dumps(index))


def stale_shards(source):
    write_other_weights(source, "model-00001-of-00001.safetensors")


def stale_index(source):
    stale_shards(source)
    (source / "model-00001-of-00001.safetensors").unlink()


def weights_named_in_the_config(source):
    write_other_weights(source, "other.safetensors")
    change_json(source / "config.json", transformers_weights="other.safetensors")


def special_tokens_split(source):
    change_json(source / "tokenizer_config.json", split_special_tokens=True)


def tokenizer_named_in_the_config(source):
    (source / "tokenizer_config.json").write_text("{}")
    change_json(source / "config.json", tokenizer_class="DistilBertTokenizer")


def placeholders_in_label2id(source):
    change_json(source / "config.json", label2id={f"LABEL_{n}": n for n in range(3)})


@pytest.mark.parametrize(
    "change",
    [
        *(stale_shards, stale_index, weights_named_in_the_config, special_tokens_split),
        *(tokenizer_named_in_the_config, placeholders_in_label2id),
    ],
)
def test_a_converted_checkpoint_has_transformers_logits(change, torch, command, tmp_path):
    change(source := save_classifier(torch, tmp_path / "source"))
    expected, _ = transformers_logits(torch, source, TEXTS)
    found = samples.logits(convert(command, source, tmp_path / "converted"), TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("adapter_config.json", '{"peft_type": "LORA"}', "merge_and_unload"),
        ("model.safetensors", POINTER, "git lfs pull"),
        ("vocab.txt", POINTER, "git lfs pull"),
        ("tokenizer_config.json", '{"tokenizer_class": "XLMRobertaTokenizer"}', "tokenizer of"),
    ],
)
def test_an_unusable_file_is_named(name, content, message, torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    (source / name).write_text(content)
    assert message in command("convert", f"--source={source}", f"--output={tmp_path / 'o'}").err


def test_a_source_that_is_not_a_whole_model_gets_advice(torch, command, tmp_path):
    source, adapter = save_classifier(torch, tmp_path / "source"), tmp_path / "adapter"
    adapter.mkdir()
    shutil.copy(source / "config.json", adapter / "adapter_config.json")
    fixes = {
        source / "model.safetensors": f"such as {source}",
        "https://huggingface.co/owner/model/tree/v2": "owner/model@v2",
        adapter: "merge_and_unload",
    }
    for given, fix in fixes.items():
        assert fix in command("convert", f"--source={given}", f"--output={tmp_path / 'o'}").err
    words = ["convert", f"--source={source}", f"--output={tmp_path / 'o'}", "--tokenizer=other"]
    assert "does not apply" in command(*words).err


def test_conflicting_label_maps_need_the_labels_flag(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source")
    change_json(
        source / "config.json", label2id={"entailment": 0, "neutral": 1, "contradiction": 2}
    )
    words = ["convert", f"--source={source}", f"--output={tmp_path / 'o'}"]
    assert "label2id" in command(*words).err
    named = command(*words, "--labels=entailment,neutral,contradiction")
    assert "entailment, neutral, contradiction" in named.out


def test_an_export_names_a_tokenizer_class_that_transformers_4_has(torch, command, tmp_path):
    source = save_classifier(torch, tmp_path / "source", "modernbert")
    change_json(source / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    convert(command, source, tmp_path / "converted")
    command("export", f"--model={tmp_path / 'converted'}", f"--output={tmp_path / 'back'}")
    settings = json.loads((tmp_path / "back/tokenizer_config.json").read_text())
    assert settings["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert "token_type_ids" not in settings["model_input_names"]
