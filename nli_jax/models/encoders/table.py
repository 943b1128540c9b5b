"""Lists the supported architectures by Transformers' `model_type`.

Conversion, export, training and loading all read this table, and name no architecture themselves.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from flax import nnx

from nli_jax.models.encoders.bart import Bart, BartSizes
from nli_jax.models.encoders.base import Encoder, EncoderSizes
from nli_jax.models.encoders.bert import Bert
from nli_jax.models.encoders.deberta import Deberta, DebertaSizes
from nli_jax.models.encoders.modernbert import ModernBert, ModernBertSizes
from parser_port.errors import InputError


class Architecture(NamedTuple):
    """Says how to build one architecture, and what Transformers calls its tensors and options.

    `{}` in a name is a layer's number. "Sizes" are the fields of `EncoderSizes`.
    """

    build: Callable[[Any, nnx.Rngs], Encoder]
    sizes: type[EncoderSizes]
    title: str  # The start of its Transformers class names, such as Bert in BertModel.
    prefix: str  # The prefix of the encoder's tensor names in a classifier.
    names: Mapping[str, str]  # The PyTorch name of each of the encoder's modules and embeddings.
    head: Mapping[str, str]  # The full PyTorch name of each of the classifier's modules.
    head_dropout: tuple[str, float | None] = ("classifier_dropout", None)  # Its field and default.
    renamed: Mapping[str, str] = {}  # The config's name for each size, where that differs.
    defaults: Mapping[str, Any] = {}  # Its config's defaults, where they are not BERT's.
    fixed: Mapping[str, Any] = {}  # The sizes that its config cannot change.
    supported: Mapping[str, list[Any]] = {}  # The only values implemented for these options.
    copies: Mapping[str, str] = {}  # Each tied tensor that a file may hold, and its original.
    unread: tuple[str, ...] = ()  # Tensors that a file may hold, and that nothing reads.


def _layers(torch_path: str, path: str = "layers", **names: str) -> dict[str, str]:
    return {f"{path}.{{}}.{part}": f"{torch_path}.{{}}.{name}" for part, name in names.items()}


_PLAIN = {
    "embedding_size": 0,
    "counts_from_padding": False,
    "activation_dropout": 0.0,
    "norm_bias": True,
    "pooler_hidden_act": "tanh",
    "pooler_bias": True,
}


def _fixed(*free: str, **values: Any) -> dict[str, Any]:
    """Returns BERT's values for the sizes that its config lacks, minus `free`, plus `values`."""
    return {name: value for name, value in _PLAIN.items() if name not in free} | values


_BERT = Architecture(
    Bert,
    EncoderSizes,
    "Bert",
    "bert",
    names={
        "pieces": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "segments": "embeddings.token_type_embeddings",
        "embedding_norm": "embeddings.LayerNorm",
        **_layers(
            "encoder.layer",
            query="attention.self.query",
            key="attention.self.key",
            value="attention.self.value",
            attention_output="attention.output.dense",
            attention_norm="attention.output.LayerNorm",
            expand="intermediate.dense",
            contract="output.dense",
            output_norm="output.LayerNorm",
        ),
    },
    head={"pooler": "bert.pooler.dense", "output": "classifier"},
    fixed=_fixed(),
    supported={"position_embedding_type": ["absolute"], "is_decoder": [False]},
    unread=("embeddings.position_ids", "embeddings.token_type_ids"),
)
_ROBERTA = _BERT._replace(
    title="Roberta",
    prefix="roberta",
    head={"pooler": "classifier.dense", "output": "classifier.out_proj"},
    defaults={"pad_token_id": 1, "vocab_size": 50265},
    fixed=_fixed(counts_from_padding=True),
    unread=(*_BERT.unread, "pooler.dense.weight", "pooler.dense.bias"),
)
_BART_LAYER = {
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "attention_output": "self_attn.out_proj",
    "attention_norm": "self_attn_layer_norm",
    "expand": "fc1",
    "contract": "fc2",
    "output_norm": "final_layer_norm",
}

ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA._replace(title="XLMRoberta", defaults={"pad_token_id": 1}),
    "electra": _BERT._replace(
        title="Electra",
        prefix="electra",
        names={**_BERT.names, "projection": "embeddings_project"},
        head=_ROBERTA.head,
        defaults={"embedding_size": 128, "hidden_size": 256}
        | {"num_attention_heads": 4, "intermediate_size": 1024},
        fixed=_fixed("embedding_size", pooler_hidden_act="gelu"),
    ),
    "distilbert": _BERT._replace(
        title="DistilBert",
        prefix="distilbert",
        names=dict(_BERT.names)
        | _layers(
            "transformer.layer",
            query="attention.q_lin",
            key="attention.k_lin",
            value="attention.v_lin",
            attention_output="attention.out_lin",
            attention_norm="sa_layer_norm",
            expand="ffn.lin1",
            contract="ffn.lin2",
            output_norm="output_layer_norm",
        ),
        head={"pooler": "pre_classifier", "output": "classifier"},
        head_dropout=("seq_classif_dropout", 0.2),
        renamed={
            "hidden_size": "dim",
            "num_hidden_layers": "n_layers",
            "num_attention_heads": "n_heads",
            "intermediate_size": "hidden_dim",
            "hidden_act": "activation",
            "hidden_dropout_prob": "dropout",
            "attention_probs_dropout_prob": "attention_dropout",
        },
        defaults={"num_hidden_layers": 6},
        fixed=_fixed(type_vocab_size=0, layer_norm_eps=1e-12, pooler_hidden_act="relu"),
        supported={},
    ),
    "deberta-v2": Architecture(
        Deberta,
        DebertaSizes,
        "DebertaV2",
        "deberta",
        names={
            **_BERT.names,
            "projection": "embeddings.embed_proj",
            "distances": "encoder.rel_embeddings",
            "distance_norm": "encoder.LayerNorm",
            "convolution.window": "encoder.conv.conv",
            "convolution.norm": "encoder.conv.LayerNorm",
            **_layers(
                "encoder.layer",
                query="attention.self.query_proj",
                key="attention.self.key_proj",
                value="attention.self.value_proj",
                distance_key="attention.self.pos_key_proj",
                distance_query="attention.self.pos_query_proj",
            ),
        },
        head={"pooler": "pooler.dense", "output": "classifier"},
        head_dropout=("cls_dropout", None),
        defaults={"vocab_size": 128100, "hidden_size": 1536, "intermediate_size": 6144}
        | {"num_hidden_layers": 24, "num_attention_heads": 24, "type_vocab_size": 0}
        | {"layer_norm_eps": 1e-7, "pooler_hidden_act": "gelu"},
        fixed=_fixed("embedding_size", "pooler_hidden_act"),
        unread=(
            "embeddings.position_ids",
            "embeddings.position_embeddings.weight",
            "embeddings.position_embeddings._weight",
            "embeddings.word_embeddings._weight",
        ),
    ),
    "modernbert": Architecture(
        ModernBert,
        ModernBertSizes,
        "ModernBert",
        "model",
        names={
            "pieces": "embeddings.tok_embeddings",
            "embedding_norm": "embeddings.norm",
            "final_norm": "final_norm",
            **_layers(
                "layers",
                attention_norm="attn_norm",
                query_key_value="attn.Wqkv",
                attention_output="attn.Wo",
                expand_norm="mlp_norm",
                expand="mlp.Wi",
                contract="mlp.Wo",
            ),
        },
        head={"pooler": "head.dense", "pooler_norm": "head.norm", "output": "classifier"},
        head_dropout=("classifier_dropout", 0.0),
        renamed={
            "hidden_act": "hidden_activation",
            "layer_norm_eps": "norm_eps",
            "hidden_dropout_prob": "embedding_dropout",
            "attention_probs_dropout_prob": "attention_dropout",
            "activation_dropout": "mlp_dropout",
            "pooler_hidden_act": "classifier_activation",
            "pooler_bias": "classifier_bias",
        },
        defaults={"vocab_size": 50368, "pad_token_id": 50283, "intermediate_size": 1152}
        | {"num_hidden_layers": 22, "max_position_embeddings": 8192, "layer_norm_eps": 1e-5}
        | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        | {"norm_bias": False, "pooler_bias": False, "pooler_hidden_act": "gelu"},
        fixed={"type_vocab_size": 0, "embedding_size": 0, "counts_from_padding": False},
        supported={"rope_type": ["default"], "classifier_pooling": ["cls", "mean"]}
        | {"is_causal": [False]},
    ),
    "bart": Architecture(
        Bart,
        BartSizes,
        "Bart",
        "model",
        names={
            "pieces": "shared",
            "positions": "encoder.embed_positions",
            "embedding_norm": "encoder.layernorm_embedding",
            "decoder.positions": "decoder.embed_positions",
            "decoder.embedding_norm": "decoder.layernorm_embedding",
            **_layers("encoder.layers", **_BART_LAYER),
            **_layers(
                "decoder.layers",
                "decoder.layers",
                **_BART_LAYER,
                cross_query="encoder_attn.q_proj",
                cross_key="encoder_attn.k_proj",
                cross_value="encoder_attn.v_proj",
                cross_output="encoder_attn.out_proj",
                cross_norm="encoder_attn_layer_norm",
            ),
        },
        head={"pooler": "classification_head.dense", "output": "classification_head.out_proj"},
        head_dropout=("classifier_dropout", 0.0),
        renamed={
            "hidden_size": "d_model",
            "num_hidden_layers": "encoder_layers",
            "num_attention_heads": "encoder_attention_heads",
            "intermediate_size": "encoder_ffn_dim",
            "hidden_act": "activation_function",
            "hidden_dropout_prob": "dropout",
            "attention_probs_dropout_prob": "attention_dropout",
        },
        defaults={"vocab_size": 50265, "pad_token_id": 1, "max_position_embeddings": 1024}
        | {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
        | {"attention_probs_dropout_prob": 0.0},
        fixed=_fixed("activation_dropout", type_vocab_size=0, layer_norm_eps=1e-5),
        supported={"tie_word_embeddings": [True]},
        copies={f"{half}.embed_tokens.weight": "shared.weight" for half in ("encoder", "decoder")},
        unread=("encoder.version", "decoder.version"),
    ),
}


def saved_sizes(encoder: Mapping[str, Any]) -> EncoderSizes:
    """Returns the hyperparameters in a model's `encoder` argument, which `model.json` keeps."""
    if (name := encoder.get("model_type", "bert")) not in ARCHITECTURES:
        raise InputError(f"The architecture {name!r} is from a later release. Upgrade nli-jax.")
    return ARCHITECTURES[name].sizes(**{**encoder, **ARCHITECTURES[name].fixed})


def build_encoder(encoder: Mapping[str, Any], rngs: nnx.Rngs) -> Encoder:
    """Builds the transformer that a model's `encoder` argument describes, with random weights."""
    sizes = saved_sizes(encoder)
    return ARCHITECTURES[sizes.model_type].build(sizes, rngs)
