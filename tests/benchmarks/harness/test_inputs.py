import numpy as np
import pytest

from benchmarks.harness.configs import read_config
from benchmarks.harness.made_up import made_up_pairs
from nli_jax.config import config_names, get_config
from nli_jax.data.pairs import tokenized
from nli_jax.data.splits import read_source
from tests import samples


@pytest.mark.parametrize("name", config_names())
def test_parsing_a_config_file_gives_what_running_it_gives(name):
    assert read_config(name) == get_config(name).to_dict()


@samples.needs_shared
def test_made_up_pairs_have_scitails_lengths(monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(samples.SHARED))
    scitail = tokenized(list(read_source("scitail:train"))[::8], 256)
    actual, expected = (
        np.array([[len(s.tokens) for s in pair.sentences] for pair in pairs])
        for pairs in (made_up_pairs("scitail", 2000), scitail)
    )
    for statistic in (np.mean, np.std):
        assert statistic(actual, axis=0) == pytest.approx(statistic(expected, axis=0), rel=0.05)
