import json

import numpy as np
import pytest

import nli_jax
from nli_jax.data.formats.pair_files import pair_from_row
from tests import allennlp_archives as archives
from tests import samples
from tests.samples import SHARED, linear_shapes, softmax

pytestmark = pytest.mark.usefixtures("torch")
LABELS = ["neutral", "contradiction", "entails"]
SIDES = {
    "premise": (["The", "Cat", "sees", "wugs"], ["DT", "NN", "VBZ", "NN"]),
    "hypothesis": (["a", "dog"], ["DT", "NN"]),
}
PAIR = pair_from_row(
    {
        f"{side}_{part}": SIDES[side][i]
        for side in SIDES
        for i, part in enumerate(("tokens", "tags"))
    },
    0,
)
EMBEDDING = "_text_field_embedder.token_embedder_se-tokens.weight"
PARSER = archives.parser_tensors(layers=1, hidden=2)


def convert(command, source, output, *options):
    outcome = command("convert", f"--source={source}", f"--output={output}", *options)
    assert outcome.status == 0, outcome.err
    return nli_jax.load(output)


@samples.needs_shared
@pytest.mark.parametrize(
    "archive",
    sorted(path for path in SHARED.glob("allennlp/*/*.tar.gz") if "parser" not in path.parent.name),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_matches_allennlp(archive, command, tmp_path):
    predictor = convert(command, archive, tmp_path / "out")
    expected = json.loads((archive.parent / "expected.json").read_text())
    rows = [
        {
            f"{side}_{part}": case[side][key]
            for side in SIDES
            for part, key in (("tokens", "tokens"), ("tags", "pos_tags"))
        }
        for case in expected["cases"]
    ]
    logits = predictor.logits(predictor.pipeline.prepare([pair_from_row(row, 0) for row in rows]))
    np.testing.assert_allclose(logits, [c["logits"] for c in expected["cases"]], atol=1e-4, rtol=0)
    assert predictor.labels == [
        label.replace("entails", "entailment") for label in expected["labels"]
    ]


def write_nli_archive(path, model, tensors, fused):
    indexers = {"se-tokens": {"lowercase_tokens": True, "namespace": "se-tokens"}}
    model = {"text_field_embedder": {"token_embedders": {"se-tokens": {}}}, **model}
    namespaces = {"se-tokens": archives.TOKENS, "labels": LABELS}
    if fused:
        tensors = tensors | {f"_parser.{name}": array for name, array in PARSER.items()}
        namespaces |= {"tokens": archives.TOKENS, "pos": archives.XPOS}
    config = {"dataset_reader": {"token_indexers": indexers}, "model": model}
    return archives.write_archive(path, config, tensors, namespaces)


def esim_parts(torch, model_type):
    """Returns PyTorch's ESIM layers, with two-layer LSTMs, and an archive's tensors and config."""
    torch.manual_seed(0)
    nn = torch.nn
    layers = {
        "_encoder._module": nn.LSTM(5, 3, num_layers=2, bidirectional=True),
        "_projection_feedforward._linear_layers.0": nn.Linear(24, 7),
        "_inference_encoder._module": nn.LSTM(7, 4, num_layers=2, bidirectional=True),
        "_output_feedforward._linear_layers.0": nn.Linear(32 + 8 * (model_type == "esim-lf"), 9),
        "_output_logit._linear_layers.0": nn.Linear(9, 3),
    }
    tensors = samples.random_tensors({EMBEDDING: (len(archives.TOKENS) + 1, 5)})
    for prefix, layer in layers.items():
        for name, parameter in layer.requires_grad_(False).named_parameters():
            tensors[f"{prefix}.{name}"] = parameter.normal_(0, 0.6).numpy()
    lstm, relu = {"type": "lstm", "bidirectional": True, "num_layers": 2}, {"activations": "relu"}
    model = {
        "type": model_type,
        "encoder": lstm,
        "inference_encoder": lstm,
        "projection_feedforward": relu,
    }
    model |= {"output_feedforward": relu, "output_logit": {"activations": "linear"}}
    return layers.values(), tensors, model


@pytest.mark.parametrize("model_type", ["esim", "esim-lf", "esim-sa"])
def test_esim_matches_pytorchs_layers(model_type, torch, command, tmp_path):
    (encoder, projection, inference, hidden, output), tensors, model = esim_parts(torch, model_type)
    path = write_nli_archive(tmp_path / "model.tar.gz", model, tensors, fused=model_type != "esim")
    predictor = convert(command, path, tmp_path / "out")

    ids = [
        archives.ids([t.lower() for t in tokens], archives.TOKENS) for tokens, _ in SIDES.values()
    ]
    a, b = (encoder(torch.tensor(tensors[EMBEDDING][i]))[0] for i in ids)
    p, h = (torch.tensor(archives.parser_states(PARSER, *side)).float() for side in SIDES.values())
    scores = torch.cat([a, p], 1) @ torch.cat([b, h], 1).T if model_type == "esim-sa" else a @ b.T
    pooled = []
    for encoded, attended in ((a, scores.softmax(1) @ b), (b, scores.T.softmax(1) @ a)):
        enhanced = torch.cat([encoded, attended, encoded - attended, encoded * attended], 1)
        states, _ = inference(projection(enhanced).relu())
        pooled += [states.mean(0), states.max(0).values]
    expected = output(hidden(torch.cat(pooled + [p[-1], h[-1]] * (model_type == "esim-lf"))).relu())
    np.testing.assert_allclose(
        predictor.logits(predictor.pipeline.prepare([PAIR]))[0], expected, atol=1e-4
    )
    assert predictor.labels == ["neutral", "contradiction", "entailment"]


def da_parts():
    """Returns the tensors and config of a DA with no projection and one layer in each block."""
    shapes = {EMBEDDING: (len(archives.TOKENS) + 1, 5)}
    shapes |= linear_shapes("_attend_feedforward._module._linear_layers.0", 4, 5)
    shapes |= linear_shapes("_compare_feedforward._module._linear_layers.0", 6, 10)
    shapes |= linear_shapes("_aggregate_feedforward._linear_layers.0", 3, 12)
    model = {"type": "decomposable_attention", "aggregate_feedforward": {"activations": "linear"}}
    model |= {f"{block}_feedforward": {"activations": "relu"} for block in ("attend", "compare")}
    return samples.random_tensors(shapes), model


def test_da_matches_its_formula_and_fine_tunes_with_late_fusion(command, assets, tmp_path):
    tensors, model = da_parts()
    predictor = convert(
        command, write_nli_archive(tmp_path / "a.tar.gz", model, tensors, False), tmp_path / "da"
    )
    table, attend, attend_bias, compare, compare_bias, output, output_bias = tensors.values()
    a, b = (
        table[archives.ids([t.lower() for t in ts], archives.TOKENS)] for ts, _ in SIDES.values()
    )
    scores = np.maximum(a @ attend.T + attend_bias, 0) @ np.maximum(b @ attend.T + attend_bias, 0).T
    sums = [
        np.maximum(np.hstack(sides) @ compare.T + compare_bias, 0).sum(0)
        for sides in ((a, softmax(scores) @ b), (b, softmax(scores.T) @ a))
    ]
    expected = np.hstack(sums) @ output.T + output_bias
    np.testing.assert_allclose(
        predictor.logits(predictor.pipeline.prepare([PAIR]))[0], expected, atol=1e-4
    )

    config = samples.tiny_config("da_lf", assets, train__init_from=str(tmp_path / "da"))
    shipped = nli_jax.get_config("da_lf")  # The source fixes these, so changes are refused.
    config.vectors, config.model = shipped.vectors, shipped.model
    config.optimizer.learning_rate = 1e-9
    nli_jax.train_and_evaluate(config, tmp_path / "run")
    tuned = nli_jax.load(tmp_path / "run")
    assert tuned.labels == ["entailment", "neutral"]
    np.testing.assert_allclose(
        tuned.logits(tuned.pipeline.prepare([PAIR]))[0], expected[[2, 0]], atol=1e-4
    )


@pytest.mark.parametrize("model_type", ["bert-nli", "bert-lf"])
def test_the_authors_bert_matches_transformers(model_type, torch, command, assets, tmp_path):
    fused = model_type == "bert-lf"
    head = samples.random_tensors(linear_shapes("classifier", 3, 8 + 8 * fused))
    tensors = {f"bert.{name}": array for name, array in samples.bert_tensors().items()} | head
    tensors = {f"bert_sc_model.{name}": array for name, array in tensors.items()}
    path = write_nli_archive(tmp_path / "model.tar.gz", {"type": model_type}, tensors, fused)
    predictor = convert(command, path, tmp_path / "out", f"--tokenizer={assets / 'bert'}")
    tokens = ["[CLS]", "the", "cat", "sees", "[UNK]", "[SEP]", "a", "dog", "[SEP]"]
    ids = torch.tensor([[samples.PIECES.index(token) for token in tokens]])
    pooled = samples.torch_bert(torch)(
        ids, token_type_ids=torch.tensor([[0] * 6 + [1] * 3])
    ).pooler_output[0]
    finals = [archives.parser_states(PARSER, *side)[-1] for side in SIDES.values()]
    expected = (
        head["classifier.weight"] @ np.hstack([pooled, *finals * fused]) + head["classifier.bias"]
    )
    np.testing.assert_allclose(
        predictor.logits(predictor.pipeline.prepare([PAIR]))[0], expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("model_changes", "removed", "message"),
    [
        ({"type": "bimpm"}, None, "bimpm"),
        ({"text_field_embedder": {"elmo": {"type": "elmo_token_embedder"}}}, None, "elmo"),
        ({"matrix_attention": {"type": "bilinear"}}, None, "bilinear"),
        ({"output_feedforward": {"activations": "tanh"}}, None, "tanh"),
        ({"encoder": {"type": "gru", "bidirectional": True}}, None, "gru"),
        ({}, "_encoder._module.bias_hh_l1_reverse", "bias_hh_l1_reverse is missing"),
        (
            {},
            "_output_logit._linear_layers.0.bias",
            "_output_logit._linear_layers.0.bias is missing",
        ),
    ],
)
def test_refusals_name_the_part(model_changes, removed, message, torch, command, tmp_path):
    _, tensors, model = esim_parts(torch, "esim")
    tensors.pop(removed, None)
    path = write_nli_archive(tmp_path / "model.tar.gz", model | model_changes, tensors, False)
    assert message in command("convert", f"--source={path}", f"--output={tmp_path / 'out'}").err
    assert list(tmp_path.iterdir()) == [path]
