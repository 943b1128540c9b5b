"""The PyTorch peers compute what nli-jax's models do."""

import dataclasses
import functools

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import nli_jax
from benchmarks.harness import flops, random_models
from benchmarks.speed.workload import ROWS, Workload
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.tensor_names import full_sources
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.models.encoders.table import ARCHITECTURES
from nli_jax.predictor import Predictor
from nli_jax.training.optimizers import make_optimizer
from parser_port.io import weights
from parser_port.lexicon import CompactVectors, Index, Lexicon
from parser_port.parser import Parser
from tests import samples

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from benchmarks.peers import bert, parser, updates, word_models  # noqa: E402

LENGTHS = [(7, 2), (1, 4), (5, 5), (3, 1)]


def _sentence(random, length):
    tokens = tuple(map(str, random.choice(samples.WORDS, length, replace=False)))
    return Sentence(" ".join(tokens), tokens, tuple(random.choice(["DT", "NN", "VBZ"], length)))


@pytest.fixture(scope="module")
def workload(assets):
    random, checkpoint = np.random.default_rng(0), Checkpoint(str(assets / "bert"))
    pairs = [Pair(_sentence(random, p), _sentence(random, h), "ab"[p > h]) for p, h in LENGTHS]
    texts = [(pair.premise.text, pair.hypothesis.text) for pair in pairs]
    tokenizer = checkpoint.featurizer().tokenizer.to_str()
    return Workload(pairs, texts, tokenizer, dataclasses.asdict(checkpoint.sizes))


@pytest.fixture(scope="module")
def parsers():
    """Returns a JAX parser, the peer with its weights, and a function that encodes its input."""
    small = samples.random_parser(0)
    words = Index.of(samples.WORDS)
    spec = dataclasses.replace(
        small.spec,
        sizes=dataclasses.replace(small.spec.sizes, layers=2),
        lexicon=Lexicon(words, False, CompactVectors.empty()),
    )
    network = samples.randomised(lambda: spec.build(nnx.Rngs(0)), 1)
    arrays = weights.to_arrays(network)
    state = {"words.weight": arrays["words.table"], "tags.weight": arrays["tags"]}
    for layer in range(2):
        for name in ("input_kernel", "state_kernel", "bias"):
            both = [arrays[f"encoder.{way}.{layer}.{name}"] for way in ("forward", "backward")]
            state[f"layers.{layer}.{name}"] = np.stack([np.atleast_2d(a) for a in both])
    peer = _loaded(parser.ParserEncoder(len(words), len(spec.tags), 4, 2, 3, 2), state)

    def tagged(sentence):
        return torch.tensor(np.stack([words.ids(sentence.tokens), spec.tags.ids(sentence.tags)], 1))

    return Parser(spec, network, small.tagger), peer, tagged


def _loaded(module, state):
    module.load_state_dict({name: torch.tensor(np.array(a)) for name, a in state.items()})
    return module.eval()


def _pipeline(name, workload, assets, **changes):
    config = samples.tiny_config(name, assets, **changes).to_dict()
    encoder, tokenizer = workload.encoder, workload.tokenizer_json
    return random_models.make_pipeline(config, workload.train, encoder, tokenizer)


def _predictor(name, workload, assets, parsers):
    """Returns a tiny predictor, and the syntax that the peer's parser computes for the workload."""
    pipeline = _pipeline(name, workload, assets)
    spec, syntax = pipeline.spec, None
    if spec.fusion.kind != "none":
        jax_parser, peer, tagged = parsers
        fusion = dataclasses.replace(spec.fusion, width=jax_parser.width)
        spec = dataclasses.replace(spec, fusion=fusion)
        pipeline = dataclasses.replace(pipeline, spec=spec, parser=jax_parser)
        sides = ([tagged(pair.sentences[side]) for pair in workload.train] for side in (0, 1))
        syntax = peer.syntax(spec.fusion.kind, *sides)
    scale = 0.4 if spec.name == "bert" else 0.08  # Wide vectors would saturate the softmax.
    model = samples.randomised(lambda: pipeline.build(nnx.Rngs(0)), 2, scale)
    return Predictor(pipeline, model), syntax


def _word_state(arrays, packed):
    state = {}
    for name, array in arrays.items():
        match name.split("."):
            case ["embedding", "table"]:
                state["embedding.weight"] = array
            case ["positions"]:
                state["positions.weight"] = array
            case [block, "window", "kernel"]:
                state[f"{block}.weight"] = array.reshape(3, -1, array.shape[1]).T
            case [block, "forward" | "backward" as way, _, part]:
                back = way == "backward"
                module = "lstm" if packed else "backwards" if back else "forwards"
                key = f"{block}.{module}.{{}}_l0{'_reverse' * (packed and back)}".format
                if part == "bias":
                    state |= {key("bias_ih"): array, key("bias_hh"): 0 * array}
                else:
                    state[key("weight_ih" if part == "input_kernel" else "weight_hh")] = array.T
            case [block, "layers", number, part]:
                state[f"{block}.{3 * int(number)}.{part.replace('kernel', 'weight')}"] = array.T
            case [block, "window", part] | [*_, block, part]:
                state[f"{block}.{part.replace('kernel', 'weight')}"] = array.T
    return state


def _word_input(pipeline, pairs):
    ids = pipeline.featurizer.vocabulary.ids
    sides = zip(*(pair.sentences for pair in pairs), strict=True)
    return [
        word_models.Sentences.of([torch.tensor(ids(s.tokens)) for s in side], "cpu")
        for side in sides
    ]


def _assert_same(actual, expected):
    """Compares to a thousandth of the spread between pairs, since a shared bias hides errors."""
    np.testing.assert_allclose(actual.detach(), expected, rtol=0, atol=1e-3 * expected.std(0).min())


@pytest.mark.parametrize("name", ["da", "da_sa", "esim", "esim_sa", "deiste"])
def test_word_peers_give_our_logits(name, workload, assets, parsers):
    predictor, syntax = _predictor(name, workload, assets, parsers)
    pipeline, arrays = predictor.pipeline, weights.to_arrays(predictor.model)
    expected = predictor.logits(pipeline.prepare(workload.train))
    for device in ("cpu", "cuda"):  # Each device's form of the model, both run on the CPU.
        peer = word_models.WORD_MODELS[pipeline.spec.name](pipeline.spec.architecture, 2, device)
        peer = _loaded(peer, _word_state(arrays, packed=device == "cuda"))
        _assert_same(peer(_word_input(pipeline, workload.train), syntax), expected)


def _bert_peer(predictor, workload, syntax_size=0):
    arrays = weights.to_arrays(predictor.model)
    state = {name: arrays[name] for name in arrays.keys() & {"term_weights"}}
    peer = bert.BiasedBert if state else functools.partial(bert.Bert, syntax_size=syntax_size)
    architecture = ARCHITECTURES[workload.encoder["model_type"]]
    for name, source in full_sources(predictor.model, architecture).items():
        state[f"model.{source.name}"] = arrays[name].T if source.transposed else arrays[name]
    return _loaded(peer(workload.encoder, 2), state)


@pytest.mark.parametrize("row", ["predict_bert", "predict_deberta"])
def test_bert_peer_predicts_our_probabilities_from_text(
    row, workload, assets, parsers, monkeypatch
):
    workload = workload.for_row(ROWS[row])
    monkeypatch.setattr(bert, "_PREDICTION_BATCH_SIZE", 3)
    predictor, _ = _predictor("bert", workload, assets, parsers)
    expected = np.array([list(p.probabilities.values()) for p in predictor.predict(workload.dev)])
    tokenizer = bert.PairTokenizer(workload.tokenizer_json, 32)
    _assert_same(
        bert.predict(_bert_peer(predictor, workload), tokenizer, workload.dev, "cpu"), expected
    )


def test_padded_bert_lf_peer_gives_our_logits(workload, assets, parsers):
    predictor, finals = _predictor("bert_lf", workload, assets, parsers)
    tokenizer = bert.PairTokenizer(workload.tokenizer_json, 32)
    batch = tokenizer.collate(tokenizer.encode(workload.dev), "cpu", to_limit=True)
    assert batch["input_ids"].shape == (len(LENGTHS), 32)
    expected = predictor.logits(predictor.pipeline.prepare(workload.train))
    _assert_same(_bert_peer(predictor, workload, finals.shape[1])(batch, finals), expected)


def test_bert_sa_peer_gives_our_logits(workload, assets, parsers):
    predictor, _ = _predictor("bert_sa", workload, assets, parsers)
    dataset = predictor.pipeline.prepare(workload.train)
    tokenizer = bert.PairTokenizer(workload.tokenizer_json, 32)
    batch = tokenizer.collate(tokenizer.encode(workload.dev), "cpu", to_limit=True)
    bias = torch.tensor(dataset.batch(np.arange(len(LENGTHS)), (32,)).syntax.term)
    _assert_same(_bert_peer(predictor, workload)(batch, bias), predictor.logits(dataset))


def test_onnx_runtime_predicts_our_probabilities(workload, assets, parsers, tmp_path):
    pytest.importorskip("onnxruntime", reason="ONNX Runtime is not installed")
    predictor, _ = _predictor("bert", workload, assets, parsers)
    expected = np.array([list(p.probabilities.values()) for p in predictor.predict(workload.dev)])
    tokenizer = bert.PairTokenizer(workload.tokenizer_json, 32)
    example = tokenizer.collate(tokenizer.encode(workload.dev[:2]), "cpu", to_limit=True)
    peer = bert.to_onnx_runtime(_bert_peer(predictor, workload), example, tmp_path / "onnx", "cpu")
    _assert_same(bert.predict(peer, tokenizer, workload.dev, "cpu"), expected)


@pytest.mark.parametrize("name", ["da", "esim", "deiste"])
def test_peer_updates_equal_optaxs(name):
    """Every row is used in every step, so that sparse Adam has to equal the exact one."""
    settings, random = nli_jax.get_config(name).optimizer, np.random.default_rng(0)
    tables = torch.nn.ModuleList(torch.nn.Embedding(3, 4, sparse=s) for s in (True, False))
    start = [table.weight.detach().numpy().copy() for table in tables]
    update, optimizer = updates.Update(tables, settings, "cpu"), make_optimizer(settings, 3)
    params, state, step = start, optimizer.init(start), jax.jit(optimizer.update)
    for size in (1, 30, 3):  # Clipping only shows when the gradients' size varies.
        gradients = list(size * random.standard_normal((2, 3, 4), np.float32))
        for table, gradient in zip(tables, gradients, strict=True):
            twice = table(torch.arange(6) % 3)
            (twice * torch.tensor(gradient).repeat(2, 1) / 2).sum().backward()
        update()
        changes, state = step(gradients, state, params)
        params = optax.apply_updates(params, changes)
    for table, expected in zip(tables, params, strict=True):
        np.testing.assert_allclose(table.weight.detach(), expected, rtol=0, atol=2e-6)


def _counted_flops(forward):
    from torch.utils.flop_counter import FlopCounterMode

    # The counter cannot see into fused kernels.
    plain = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        plain,
        FlopCounterMode(display=False) as counter,
    ):
        forward()
    return counter.get_total_flops()


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("da", {"model__projection_size": 5, "model__attend_sizes": (7, 4)}),
        ("esim", {"model__encoder_size": 5, "model__inference_size": 7}),
        ("deiste", {"model__position_size": 5}),
    ],
)
def test_word_model_flops_are_what_pytorch_counts(workload, assets, name, sizes):
    pipeline = _pipeline(name, workload, assets, **sizes)
    sizes, given = pipeline.spec.architecture, _word_input(pipeline, workload.train[:1])
    forward = functools.partial(word_models.WORD_MODELS[name](sizes, 2, "cpu"), given)
    assert flops.FORWARD_FLOPS[name](sizes, 2, LENGTHS[0]) == _counted_flops(forward)


def test_bert_flops_are_what_pytorch_counts(workload):
    def both(layers, tokens):
        encoder = workload.encoder | {"num_hidden_layers": layers}
        batch = {"input_ids": torch.ones(1, tokens, dtype=int)}
        counted = _counted_flops(lambda: bert.Bert(encoder, 2)(batch))
        return np.array([flops.FORWARD_FLOPS["bert"]({"encoder": encoder}, 2, [tokens]), counted])

    # Transformers also computes the last layer's unread outputs, but a single token has none.
    for formula, counted in (both(2, 1), both(2, 9) - both(1, 9)):
        assert formula == counted
