"""Saves and runs tiny Transformers classifiers of every architecture."""

import json

from nli_jax.models.encoders.table import ARCHITECTURES
from tests import samples

NAMES = {0: "CONTRADICTION", 1: "NEUTRAL", 2: "ENTAILMENT"}
_V3 = {
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 8,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
_IDS = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
_MODERN = _IDS | {
    "cls_token_id": 2,
    "sep_token_id": 3,
    "num_hidden_layers": 4,
    "local_attention": 6,
}
_BART = _IDS | {"decoder_layers": 3, "decoder_attention_heads": 4, "decoder_ffn_dim": 10}
# Each variant's model_type and config options.
VARIANTS = {
    "bert": ("bert", {}),
    "roberta": ("roberta", {}),
    "xlm-roberta": ("xlm-roberta", {"hidden_act": "gelu_new"}),
    "distilbert": ("distilbert", {"activation": "relu", "sinusoidal_pos_embds": True}),
    "electra": ("electra", {"embedding_size": 6}),
    "deberta-v3": ("deberta-v2", _V3),
    "deberta-v2": (
        "deberta-v2",
        _V3
        | {"conv_kernel_size": 3, "conv_act": "gelu", "conv_groups": 2, "num_hidden_layers": 3}
        | {"share_att_key": False, "position_biased_input": True, "type_vocab_size": 2}
        | {"embedding_size": 6, "max_relative_positions": 12, "pooler_hidden_act": "tanh"},
    ),
    "deberta-c2p": ("deberta-v2", {"relative_attention": True, "pos_att_type": "C2P"}),
    "deberta-absolute": (
        "deberta-v2",
        {"pos_att_type": ["p2c"], "conv_kernel_size": 5, "num_hidden_layers": 1},
    ),
    "modernbert": ("modernbert", _MODERN | {"classifier_pooling": "mean"}),
    "modernbert-biased": (
        "modernbert",
        _MODERN
        | dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), True)
        | {"global_attn_every_n_layers": 2, "local_rope_theta": 30.0, "hidden_activation": "silu"},
    ),
    "bart": ("bart", _BART | {"scale_embedding": True, "decoder_start_token_id": 4}),
}


def _write_byte_tokenizer(folder):
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġa", "he", *sorted(ByteLevel.alphabet())]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\nĠ a\nh e\n", encoding="utf-8")
    return len(tokens)


def save_classifier(torch, folder, variant="bert", names=NAMES):
    from transformers import AutoConfig, AutoModelForSequenceClassification, BertTokenizer

    model_type, options = VARIANTS[variant]
    renamed = ARCHITECTURES[model_type].renamed
    sizes = {renamed.get(k, k): v for k, v in samples.TINY_BERT.items() if k != "model_type"}
    folder.mkdir()
    settings = {"model_max_length": 38}
    if model_type.endswith("roberta"):
        sizes |= {"vocab_size": _write_byte_tokenizer(folder), "type_vocab_size": 1}
        settings["tokenizer_class"] = "RobertaTokenizer"
    else:
        samples.write_tokenizer(folder)
        settings["tokenizer_class"] = "BertTokenizer"
    if model_type in ("distilbert", "modernbert", "bart"):
        settings["model_input_names"] = ["input_ids", "attention_mask"]
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if model_type == "modernbert":  # Transformers takes only a tokenizer.json for it.
        BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **sizes | options, id2label=names)
    config.label2id = {name: number for number, name in names.items()}
    model = AutoModelForSequenceClassification.from_config(config)
    for name, parameter in model.named_parameters():
        # Norms near 1, or each layer would shrink the differences between pairs.
        torch.nn.init.normal_(parameter, name.lower().endswith("norm.weight"), 0.5)
    model.save_pretrained(folder)
    return folder


def transformers_model(source):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, loading = AutoModelForSequenceClassification.from_pretrained(
        source, output_loading_info=True
    )
    assert not loading["missing_keys"]
    tokenizer = AutoTokenizer.from_pretrained(source)

    def logits(pair):
        return model(**tokenizer([pair], truncation=True, return_tensors="pt")).logits[0]

    return model.eval(), logits


def transformers_logits(torch, source, texts):
    model, logits = transformers_model(source)
    with torch.no_grad():
        return torch.stack(list(map(logits, texts))).numpy(), list(model.config.id2label.values())


def change_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))
