"""Builds the small data sets, models and configs that the tests share."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

import nli_jax
from benchmarks.harness.model_sizes import DEBERTA_V3
from nli_jax.config import flatten
from nli_jax.convert.tensor_names import plain_sources
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.models.encoders.table import ARCHITECTURES, build_encoder
from nli_jax.training.run import make_task
from nli_jax.training.settings import read_settings
from parser_port.folder import Networks
from parser_port.io import weights
from parser_port.lexicon import CompactVectors, Index, Lexicon
from parser_port.networks import ParserSizes, TaggerSizes
from parser_port.parser import Parser, ParserSpec
from parser_port.tagger import Tagger, TaggerSpec

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")
needs_hub = pytest.mark.skipif(
    not os.environ.get("NLI_JAX_TEST_HUB"), reason="NLI_JAX_TEST_HUB=1 allows model downloads"
)

ANIMALS = ["cat", "dog", "bird", "fox", "cow", "hen"]
VERBS = ["sees", "likes", "chases"]
WORDS = [*ANIMALS, *VERBS, "the", "a", "no", "big", "."]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##s", "##es", "un", "##like"]
TINY_BERT = {
    "model_type": "bert",
    "vocab_size": len(PIECES),
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 40,
}


def rows(count, seed):
    """Returns short pairs, all in one length bucket. The word `no` gives the label away."""
    random = np.random.default_rng(seed)
    pairs = []
    for number in range(count):
        first, second = random.choice(ANIMALS, 2, replace=False)
        verb = random.choice(VERBS)
        pairs.append(
            {
                "premise": f"The {'big ' * (number % 3)}{first} {verb} a {second}",
                "hypothesis": f"{'No' if number % 2 else 'A'} {first} {verb}",
                "label": "neutral" if number % 2 else "entailment",
            }
        )
    return pairs


def write_rows(path, content):
    path.write_text("".join(json.dumps(row) + "\n" for row in content), encoding="utf-8")
    return path


def write_config(path, config, code=""):
    path.write_text(
        f"{code}\nfrom ml_collections import ConfigDict\n"
        f"def get_config(): return ConfigDict({config.to_dict()!r})\n"
    )
    return path


def read_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def randomised(build, seed, scale=0.4):
    """Builds a module with every weight random, so that no zero hides a wiring mistake."""
    random = np.random.default_rng(seed)
    module = nnx.eval_shape(build)
    shapes = {name: v.get_value().shape for name, v in weights.variables(module).items()}
    return weights.fill(module, {n: random.normal(0, scale, s) for n, s in shapes.items()}, "test")


def random_parser(seed):
    lexicon = Lexicon.learn(WORDS, CompactVectors.empty(), min_count=1)
    tags = {"upos": ["DET", "NOUN", "VERB"], "xpos": ["DT", "NN", "VBZ"]}
    tagger = TaggerSpec(TaggerSizes(4, 3, 1), lexicon, tags)
    sizes = ParserSizes(word_size=4, tag_size=2, hidden_size=3, layers=1, arc_size=4, label_size=3)
    parser = ParserSpec(sizes, lexicon, "xpos", Index.of(tags["xpos"]), ["det", "obj", "root"])
    networks = randomised(
        lambda: Networks(tagger.build(nnx.Rngs(0)), parser.build(nnx.Rngs(0))), seed
    )
    return Parser(parser, networks.parser, Tagger(tagger, networks.tagger))


def bert_sources(model):
    return plain_sources(model, ARCHITECTURES["bert"])


def _tensors(model, model_type):
    arrays = weights.to_arrays(model)
    return {
        source.name: np.array(arrays[name].T if source.transposed else arrays[name], order="C")
        for name, source in plain_sources(model, ARCHITECTURES[model_type]).items()
    }


def bert_tensors(pooler=True):
    """Returns a tiny BERT's weights under PyTorch's names, without using PyTorch."""
    model = randomised(lambda: nnx.Dict(encoder=build_encoder(TINY_BERT, nnx.Rngs(0))), 0)
    tensors = _tensors(model, "bert")
    return tensors | (random_tensors(linear_shapes("pooler.dense", 8, 8)) if pooler else {})


def linear_shapes(name, outputs, inputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def random_tensors(shapes, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def write_deberta(folder):
    encoder = TINY_BERT | DEBERTA_V3 | {"vocab_size": len(PIECES), "position_buckets": 8}
    model = randomised(lambda: nnx.Dict(encoder=build_encoder(encoder, nnx.Rngs(0))), 0)
    folder.mkdir()
    weights.write_arrays(folder / "model.safetensors", _tensors(model, "deberta-v2"))
    write_tokenizer(folder)
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    (folder / "config.json").write_text(json.dumps(encoder))


def write_bert(folder):
    folder.mkdir()
    weights.write_arrays(folder / "model.safetensors", bert_tensors(pooler=False))
    write_tokenizer(folder)
    (folder / "config.json").write_text(json.dumps(TINY_BERT))
    return folder


def torch_bert(torch):
    """Returns Transformers' `BertModel` with the weights of `bert_tensors`."""
    from transformers import BertConfig, BertModel

    model = BertModel(BertConfig(**TINY_BERT))
    model.load_state_dict({name: torch.from_numpy(a) for name, a in bert_tensors().items()})
    return model.eval().requires_grad_(False)


def logits(predictor, texts):
    pairs = [Pair(Sentence(premise), Sentence(hypothesis)) for premise, hypothesis in texts]
    return predictor.logits(predictor.pipeline.prepare(pairs))


def write_tokenizer(folder):
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n")


def tiny_config(name, assets, **changes):
    """Returns the named config with a tiny model, reading the sample files.

    Keywords override fields: `train__epochs=1` sets `train.epochs`.
    """
    config = nli_jax.get_config(name)
    for field in flatten(config.model.to_dict()):
        if field.endswith(("size", "sizes")):
            config.model.update_from_flattened_dict({field: (6,) if field.endswith("s") else 6})
    settings = {
        **{f"data.{split}": str(assets / f"{split}.jsonl") for split in ("train", "dev", "test")},
        "vectors": str(assets / "vectors.txt"),
        "encoder": str(assets / ("deberta" if name.startswith("deberta") else "bert")),
        "syntax.parser": str(assets / "parser"),
        "data.made_pairs": 0.0,  # The rules do not know the tiny parser's relations.
        "data.made_from": "",
        "data.template": "",
        "model.encoder_layers": 1,  # Each layer of RE2 or the tree model is traced separately.
        "model.graph_layers": 1,
        "train.init_from": "",
        "train.batch_size": 8,
        "train.epochs": 1,
    }
    fields = flatten(config.to_dict())
    config.update_from_flattened_dict({f: v for f, v in settings.items() if f in fields})
    config.update_from_flattened_dict({f.replace("__", "."): v for f, v in changes.items()})
    return config


def task(config):
    return make_task(read_settings(config))


def softmax(values, axis=-1):
    exponentials = np.exp(values - values.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def checkpoint_bits(folder):
    """Returns the bytes of each array in a checkpoint, read by Orbax alone."""
    import orbax.checkpoint as ocp

    with ocp.PyTreeCheckpointer() as orbax:
        tree = orbax.restore(folder / "state", args=ocp.args.PyTreeRestore())
    return {name: np.asarray(a).tobytes() for name, a in flatten(tree).items()}
