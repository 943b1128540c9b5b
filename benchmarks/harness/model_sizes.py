"""The sizes of the models that the benchmarks build with random weights."""

# The encoder of AllenNLP's Penn Treebank parser, which Pang et al. (2019) use.
PUBLISHED_PARSER = {"word_size": 100, "tag_size": 100, "hidden_size": 400, "layers": 3}
PARSER_TAGS = 47
VECTOR_SIZE = 300
VECTOR_DEVIATION = 0.4  # About the standard deviation of GloVe's values.
# These two hold the fields in which an encoder differs from BERT-base.
DEBERTA_V3 = {
    "model_type": "deberta-v2",
    "vocab_size": 128_100,
    "type_vocab_size": 0,
    "position_biased_input": False,
    "relative_attention": True,
    "pos_att_type": "c2p|p2c",
    "position_buckets": 256,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "pooler_hidden_act": "gelu",
}
MODERNBERT_BASE = {
    "model_type": "modernbert",
    "vocab_size": 50_368,
    "num_hidden_layers": 22,
    "intermediate_size": 1152,
    "max_position_embeddings": 8192,
    "local_layers": "011" * 7 + "0",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "norm_bias": False,
}
