import dataclasses
import itertools
import json
import shutil

import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.data.pairs import Pair, Sentence, tokenized
from nli_jax.inference.subword_featurizer import fit_lengths
from nli_jax.models.bert import BertClassifier
from nli_jax.models.fusion import Fusion
from parser_port.io import weights
from tests import samples

TEXTS = [("The cats chases a dog.", "No bird"), ("Unlike a hen, Zoë sees the big fox", "A cow")]
FRESH = ("output.kernel", "output.bias", "term_weights")
PAIRS = [Pair(*map(Sentence, texts)) for texts in TEXTS]


def assert_matches_transformers(source, torch):
    from transformers import AutoModel, AutoTokenizer

    checkpoint = Checkpoint(str(source))
    sizes = dataclasses.asdict(checkpoint.sizes)
    options = {"pooled_dropout": 0.1, "classes": 2, "fusion": Fusion()}
    model = nnx.eval_shape(lambda: BertClassifier(encoder=sizes, **options, rngs=nnx.Rngs(0)))
    checkpoint.load_into(model)
    featurizer = checkpoint.featurizer()
    inputs = featurizer.encode(PAIRS).stack(np.arange(len(PAIRS)), (48,))
    states = np.asarray(nnx.jit(lambda encoder: encoder(inputs))(model.encoder))

    tokenizer, reference = AutoTokenizer.from_pretrained(source), AutoModel.from_pretrained(source)
    for row, (premise, hypothesis) in enumerate(TEXTS):
        with torch.no_grad():
            expected = reference.float().eval()(
                **tokenizer(premise, hypothesis, return_tensors="pt")
            )
        found = states[row, inputs.mask[row]]
        np.testing.assert_allclose(found, expected.last_hidden_state[0], atol=1e-4, rtol=0)
        pooled = np.tanh(model.pooler(found[0]))
        np.testing.assert_allclose(pooled, expected.pooler_output[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("form", ["BertModel", "BertForPreTraining", "sharded", "bfloat16", "bin"])
def test_matches_transformers(form, torch, tmp_path):
    import transformers

    torch.manual_seed(0)
    activation = "gelu_new" if form == "sharded" else "gelu"
    config = transformers.BertConfig(**samples.TINY_BERT, hidden_act=activation)
    model = getattr(transformers, form, transformers.BertForSequenceClassification)(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    model = model.bfloat16() if form == "bfloat16" else model
    model.save_pretrained(tmp_path, max_shard_size="2KB" if form == "sharded" else "1GB")
    if form == "bin":
        (tmp_path / "model.safetensors").unlink()
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    samples.write_tokenizer(tmp_path)
    assert_matches_transformers(tmp_path, torch)


@samples.needs_hub
def test_a_hub_encoder_matches_transformers(torch):
    assert_matches_transformers("sentence-transformers/all-MiniLM-L6-v2", torch)


def test_late_fusion_appends_both_final_states(trained):
    loaded = nli_jax.load(trained("bert_lf"))
    model = loaded.model
    inputs, syntax, *_ = loaded.pipeline.prepare(PAIRS[:1]).batch(np.array([0]))
    pooled = np.tanh(model.pooler(model.encoder(inputs)[0, 0]))
    joined = np.hstack(
        [pooled, *(states[-1] for states in loaded.pipeline.parser.encode(TEXTS[0]))]
    )
    np.testing.assert_allclose(model(inputs, syntax)[0], model.output(joined), atol=1e-6)


def test_syntactic_attention_starts_as_bert(assets):
    logits = []
    for name in ("bert", "bert_sa"):
        task = samples.task(samples.tiny_config(name, assets))
        predictor = nli_jax.Predictor(task.pipeline, task.initial_model(nnx.Rngs(0)))
        logits.append(samples.logits(predictor, TEXTS))
    np.testing.assert_allclose(*logits, atol=1e-7)


def test_syntactic_attention_is_a_bias_between_the_sentences_subwords(trained, torch):
    pipeline = nli_jax.load(trained("bert_sa")).pipeline
    model = samples.randomised(lambda: pipeline.build(nnx.Rngs(0)), seed=1)
    weights.fill(model, samples.bert_tensors(), "test", samples.bert_sources(model), fresh=FRESH)
    texts = ("Unlike cats, a dog", "No  hens")
    text = "[CLS] un ##like cat ##s [UNK] a dog [SEP] no hen ##s [SEP]"
    premise, hypothesis = pipeline.parser.encode(texts)
    bias = torch.zeros(13, 13)
    bias[1:8, 9:12] = torch.tensor(premise[[0, 0, 1, 1, 2, 3, 4]] @ hypothesis[[0, 1, 1]].T)

    reference = samples.torch_bert(torch)
    ids = torch.tensor([[samples.PIECES.index(token) for token in text.split()]])
    states = reference.embeddings(input_ids=ids, token_type_ids=torch.tensor([[0] * 9 + [1] * 4]))
    for layer, by_head in zip(
        reference.encoder.layer, np.array(model.term_weights[...]), strict=True
    ):
        states = layer(states, torch.tensor(by_head)[None, :, None, None] * (bias + bias.T))
    expected = model.output(reference.pooler(states).numpy())
    np.testing.assert_allclose(
        samples.logits(nli_jax.Predictor(pipeline, model), [texts]), expected, atol=1e-5
    )


def test_a_single_sentence_has_one_separator(assets):
    featurizer = dataclasses.replace(
        Checkpoint(str(assets / "bert")).featurizer(), premise_only=True
    )
    inputs = featurizer.encode([Pair(Sentence("A cat"), Sentence(""))]).stack(np.array([0]), (4,))
    assert [samples.PIECES[i] for i in inputs.ids[0]] == ["[CLS]", "a", "cat", "[SEP]"]
    assert not inputs.segments.any()


def test_truncation_equals_dropping_one_token_at_a_time():
    for first, second, token_budget in itertools.product(range(9), range(9), range(2, 12)):
        kept = [first, second]
        while sum(kept) > token_budget:
            kept[kept[1] >= kept[0]] -= 1
        assert fit_lengths(first, second, token_budget) == tuple(kept)


def test_a_long_pair_is_truncated_to_the_position_table(trained, caplog):
    featurizer = nli_jax.load(trained("bert")).pipeline.featurizer
    encoded = featurizer.encode([Pair(Sentence("cat " * 5000), Sentence("dog " * 5000))])
    tokens = [samples.PIECES[i] for i in encoded.ids[0]]
    assert tokens == ["[CLS]", *["cat"] * 19, "[SEP]", *["dog"] * 18, "[SEP]"]
    assert encoded.stack(np.array([0]), (40,)).segments.tolist() == [[0] * 21 + [1] * 19]
    assert "Cut 1 pair" in caplog.text


def drop_tensor(folder):
    tensors = weights.read_arrays(folder / "model.safetensors")
    del tensors["encoder.layer.1.output.dense.bias"]
    weights.write_arrays(folder / "model.safetensors", tensors)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_tensor, "encoder.layer.1.output.dense.bias is missing"),
        (lambda f: (f / "vocab.txt").unlink(), "no tokenizer"),
        (lambda f: (f / "model.safetensors").unlink(), "no weights"),
        (lambda f: (f / "model.safetensors").write_bytes(b"half"), "damaged"),
        (lambda f: (f / "config.json").write_text(json.dumps({"model_type": "t5"})), "'t5'"),
    ],
)
def test_a_bad_encoder_is_named_and_leaves_no_workdir(damage, message, assets, tmp_path):
    damage(shutil.copytree(assets / "bert", tmp_path / "bert"))
    config = samples.tiny_config("bert", assets, encoder=str(tmp_path / "bert"))
    with pytest.raises(InputError, match=message):
        nli_jax.train_and_evaluate(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_accent_that_stands_apart_makes_the_same_tokens_and_owners(assets):
    texts = ["Zo\u00eb sees a cat", "Zoe\u0308 sees a cat"]
    pairs = tokenized([Pair(Sentence(text), Sentence("cat")) for text in texts], 9)
    assert pairs[0].premise.tokens == pairs[1].premise.tokens
    owners = Checkpoint(str(assets / "bert")).featurizer().encode(pairs).owners
    assert owners.padded(np.arange(2), 2, 8)[:, 0].tolist() == [[0, 1, 2, 3, 4, 0, 0, 0]] * 2
