import numpy as np
import pytest

from nli_jax.data.pairs import Pair, Sentence, tokenized
from nli_jax.syntax import cache
from tests import samples

PAIRS = tokenized(
    [Pair(Sentence(row["premise"]), Sentence(row["hypothesis"])) for row in samples.rows(7, 0)], 99
)


@pytest.fixture(scope="module")
def parser():
    return samples.random_parser(seed=0)


@pytest.fixture
def computed(tmp_path, monkeypatch):
    """Records the size of each shard that is computed rather than read."""
    sizes, compute = [], cache.compute_features
    monkeypatch.setenv("NLI_JAX_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "SHARD_PAIRS", 4)
    monkeypatch.setattr(
        cache, "compute_features", lambda *a: sizes.append(len(a[2])) or compute(*a)
    )
    return sizes


def test_features_are_the_final_states_and_the_dot_products(parser, computed):
    finals, biases = (cache.cached_features(parser, fusion, PAIRS) for fusion in ("lf", "sa"))
    for pair, final, bias in zip(PAIRS, finals, biases, strict=True):
        premise, hypothesis = parser.encode([pair.premise.text, pair.hypothesis.text])
        np.testing.assert_allclose(final, [premise[-1], hypothesis[-1]], atol=1e-6)
        np.testing.assert_allclose(bias, np.einsum("pd,hd->ph", premise, hypothesis), atol=1e-6)


def test_only_a_new_parser_or_new_tags_compute_again(parser, computed):
    cache.cached_features(parser, "sa", PAIRS)
    cache.cached_features(samples.random_parser(seed=0), "sa", PAIRS)
    assert computed == [4, 3]
    last = PAIRS[-1]
    tagged = Pair(last.premise, last.hypothesis._replace(tags=("NN",) * 3))
    cache.cached_features(parser, "sa", [*PAIRS[:-1], tagged])
    assert computed == [4, 3, 3]
    retagged = samples.random_parser(seed=0)
    retagged.tagger = samples.random_parser(seed=1).tagger
    cache.cached_features(retagged, "sa", PAIRS)
    assert computed == [4, 3, 3, 4, 3]


def test_damaged_shards_are_rebuilt(parser, computed, tmp_path):
    expected = [np.array(bias) for bias in cache.cached_features(parser, "sa", PAIRS)]
    truncated, changed = (tmp_path / "syntax").iterdir()
    truncated.write_bytes(truncated.read_bytes()[:-8])
    changed.write_bytes(b"\1\2\3\4" + changed.read_bytes()[4:])
    assert all(map(np.array_equal, cache.cached_features(parser, "sa", PAIRS), expected))
    assert computed == [4, 3, 4, 3]


def test_an_unwritable_cache_only_warns(parser, computed, tmp_path, caplog):
    (tmp_path / "syntax").write_text("a file in the way")
    assert len(cache.cached_features(parser, "lf", PAIRS)) == len(PAIRS)
    assert "not cached" in caplog.text
