"""Tests the data and model that `Prepared` gives to a custom training loop."""

import numpy as np
import pytest

import nli_jax
import parser_port
from nli_jax import InputError
from tests import samples


def test_batches_hold_every_pair_once_with_its_label_and_syntax(assets, tmp_path):
    data = nli_jax.Prepared(samples.tiny_config("da_lf", assets))
    rows, parser = samples.rows(11, seed=1), parser_port.load(assets / "parser")
    finals = nli_jax.syntax_features(rows, "lf", parser)
    expected = [
        [data.labels.index(r["label"]), *f.ravel()] for r, f in zip(rows, finals, strict=True)
    ]
    found = [
        [target, *features.ravel()]
        for batch in data.batches("dev")
        for target, features in zip(batch.targets[batch.real], batch.syntax.finals, strict=False)
    ]
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-5)
    first, again, second = (next(data.batches("train", n)).inputs.premise.ids for n in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, second)
    with pytest.raises(InputError, match="no split 'valid'"):
        data.batches("valid")
    with pytest.raises(InputError, match="do not fit"):
        data.save(data.new_model().attend, tmp_path / "saved")
    assert not any(tmp_path.iterdir())


def test_the_attention_bias_is_the_dot_products_of_the_parsers_states(assets):
    parser, pair = parser_port.load(assets / "parser"), ("The cat sees a dog", "A cat")
    premise, hypothesis = parser.encode(pair)
    (bias,) = nli_jax.syntax_features([pair], parser=parser)
    np.testing.assert_allclose(bias, premise @ hypothesis.T, atol=1e-6)
