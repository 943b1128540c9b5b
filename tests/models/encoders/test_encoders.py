"""Compares every architecture with Transformers in conversion, export and training."""

import functools
import itertools
import os

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.convert.any_source import convert
from nli_jax.convert.converted import Options
from nli_jax.convert.encoder_config import encoder_sizes
from nli_jax.convert.export import export_classifier
from nli_jax.convert.tensor_names import full_sources
from nli_jax.data.pairs import Pair, Sentence
from nli_jax.models.encoders import attention
from nli_jax.models.encoders.table import ARCHITECTURES
from nli_jax.models.stacked_layers import Stacking
from nli_jax.training.step import initial_state
from nli_jax.training.tasks.pair_examples import pair_losses
from parser_port.io import weights
from parser_port.nn.local_devices import replicate
from tests import samples
from tests.checkpoints import VARIANTS, save_classifier, transformers_logits, transformers_model
from tests.stepping import dispatch_of, make_step

TEXTS = [
    ("The cats chases a dog.", "No bird"),
    ("Unlike a hen, Zoë sees 列车 <pad> [SEP] [PAD]", "A cow"),
    (" ".join(samples.WORDS * 4), "the big fox sees a hen"),
    (" ".join(samples.WORDS * 2), " ".join(samples.WORDS[::-1] * 3)),
]
CUSTOM_LAYERS = ["deberta-v2", "modernbert", "bart"]
NEW = [*CUSTOM_LAYERS, "deberta-v3", "xlm-roberta", "distilbert", "electra"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Returns a function from a variant to its Transformers folder and its converted folder."""
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")

    @functools.cache
    def both(variant):
        folder = tmp_path_factory.mktemp(variant)
        convert(
            str(save_classifier(torch, folder / "source", variant)), folder / "converted", Options()
        )
        return folder / "source", folder / "converted"

    return both


def test_every_architecture_has_a_variant():
    assert {model_type for model_type, _ in VARIANTS.values()} == ARCHITECTURES.keys()


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_survive_convert_and_export(variant, folders, torch, tmp_path, monkeypatch):
    if variant == "modernbert-biased":
        monkeypatch.setattr(attention, "LONG_PAIR", 1)
        monkeypatch.setattr(attention, "QUERY_BLOCK", 8)
    source, converted = folders(variant)
    expected, names = transformers_logits(torch, source, TEXTS)
    assert np.ptp(expected, axis=0).max() > 0.01
    predictor = nli_jax.load(converted)
    assert predictor.labels == [name.lower() for name in names]
    np.testing.assert_allclose(samples.logits(predictor, TEXTS), expected, atol=1e-4, rtol=0)
    export_classifier(converted, tmp_path / "back")
    exported, exported_names = transformers_logits(torch, tmp_path / "back", TEXTS)
    np.testing.assert_allclose(exported, expected, atol=1e-6)
    assert exported_names == predictor.labels


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_a_config_that_leaves_everything_out_has_transformers_defaults(model_type):
    from transformers import AutoConfig

    full = AutoConfig.for_model(model_type).to_dict()
    assert encoder_sizes({"model_type": model_type}, "") == encoder_sizes(full, "")


def test_modernbert_reads_the_configs_of_transformers_4():
    from transformers import AutoConfig

    old = {"global_attn_every_n_layers": 2, "global_rope_theta": 5.0, "local_rope_theta": 7.0}
    new = AutoConfig.for_model("modernbert", **old).to_dict()
    new = {field: value for field, value in new.items() if field not in old}
    assert encoder_sizes(old | {"model_type": "modernbert"}, "") == encoder_sizes(new, "")


def test_debertas_far_distances_share_rows_as_in_transformers(torch):
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    sizes = encoder_sizes({"model_type": "deberta-v2", "position_buckets": 256}, "")
    expected = make_log_bucket_position(torch.arange(-1023, 1024), 256, 512) + 256
    np.testing.assert_array_equal(sizes.distance_rows(1024), expected.clamp(0, 511))


@pytest.mark.parametrize(
    ("model_type", "field", "value"),
    [
        ("bert", "model_type", "deberta"),
        ("electra", "position_embedding_type", "relative_key"),
        ("xlm-roberta", "is_decoder", True),
        ("distilbert", "activation", "mish"),
        ("deberta-v2", "attention_head_size", 3),
        ("deberta-v2", "conv_act", "mish"),
        ("modernbert", "classifier_pooling", "max"),
        ("modernbert", "rope_scaling", {"rope_type": "yarn"}),
        ("bart", "tie_word_embeddings", False),
        ("bart", "quantization_config", {"bits": 4}),
    ],
)
def test_an_unsupported_option_is_refused_by_name(model_type, field, value):
    with pytest.raises(InputError, match=f"has {field.replace('scaling', 'type')} "):
        encoder_sizes({"model_type": model_type, field: value}, "config")


@pytest.mark.parametrize("variant", CUSTOM_LAYERS)
def test_the_packed_and_stacked_step_has_pytorchs_gradients(variant, folders, torch):
    source, converted = folders(variant)
    predictor, rows = nli_jax.load(converted), len(TEXTS) * jax.local_device_count()
    dataset = predictor.pipeline.prepare([Pair(*map(Sentence, pair)) for pair in TEXTS])
    batch = dataset.batch(np.arange(rows) % len(TEXTS), (48, 32))
    batch = batch._replace(targets=np.zeros(rows, np.int32))
    model, stacking = predictor.model, Stacking(predictor.model)
    before = initial_state(model, optax.sgd(1.0))
    step = make_step(model, lambda copy, batch, _: pair_losses(copy, batch, None), optax.sgd(1.0))
    after, _ = step(replicate(jax.tree.map(np.array, stacking.stacked(before))), dispatch_of(batch))
    nnx.update(
        model, optax.tree.sub(before.params, stacking.by_layer(jax.device_get(after.params)))
    )

    reference, logits = transformers_model(source)
    (-sum(logits(pair).log_softmax(-1)[0] for pair in TEXTS) / len(TEXTS)).backward()
    found = weights.to_arrays(model)
    for name, tensor in full_sources(model, ARCHITECTURES[VARIANTS[variant][0]]).items():
        rows = slice(name == "encoder.pieces", None)  # PyTorch does not train the padding token.
        expected = reference.get_parameter(tensor.name).grad.numpy()
        expected = expected.T if tensor.transposed else expected
        np.testing.assert_allclose(
            found[name][rows], expected[rows], atol=1e-4, rtol=1e-3, err_msg=name
        )


_WAYS = list(itertools.product(NEW, ["lf", "sa"], ["init_from", "encoder"]))
_QUICK_WAYS = [
    ("modernbert", "lf", "init_from"),
    ("bart", "sa", "init_from"),
    ("electra", "sa", "encoder"),
]


@pytest.mark.parametrize(
    ("variant", "fusion", "way"), _WAYS if os.environ.get("NLI_JAX_TEST_ALL") else _QUICK_WAYS
)
def test_it_gains_syntax_and_trains_in_bfloat16(variant, fusion, way, folders, assets, tmp_path):
    source, converted = folders(variant)
    start = {"encoder": str(source)}
    if way == "init_from":
        start = {"encoder": "", "train__init_from": str(converted)}
    config = samples.tiny_config(f"bert_{fusion}", assets, train__dtype="bfloat16", **start)
    config.data.max_pieces = 38
    config.train.max_steps, config.optimizer.learning_rate = 3, 0.01
    task = samples.task(config)
    initial, original = task.initial_model(nnx.Rngs(0)), nli_jax.load(converted)
    if way == "init_from":
        found = samples.logits(nli_jax.Predictor(task.pipeline, initial), TEXTS)
        np.testing.assert_allclose(found, samples.logits(original, TEXTS)[:, [2, 1]], atol=1e-4)
    nli_jax.train_and_evaluate(config, tmp_path)
    first, last = weights.to_arrays(initial), weights.to_arrays(nli_jax.load(tmp_path).model)
    for name, array in weights.to_arrays(original.model).items():
        assert name.startswith("output.") or np.array_equal(first[name], array), name
    assert not [name for name in first if np.array_equal(first[name], last[name])]


def test_bart_takes_its_one_table_under_any_of_its_names(folders, tmp_path):
    source, _ = folders("bart")
    tensors = weights.read_arrays(source / "model.safetensors")
    table = tensors.pop("model.shared.weight")
    for name in source.iterdir():
        (tmp_path / name.name).write_bytes(name.read_bytes())
    tensors["model.decoder.embed_tokens.weight"] = table
    weights.write_arrays(tmp_path / "model.safetensors", tensors)
    convert(str(tmp_path), tmp_path / "a", Options())
    np.testing.assert_array_equal(nli_jax.load(tmp_path / "a").model.encoder.pieces[...], table)
    weights.write_arrays(tmp_path / "model.safetensors", tensors | {"model.shared.weight": -table})
    with pytest.raises(InputError, match="not tied"):
        convert(str(tmp_path), tmp_path / "b", Options())
