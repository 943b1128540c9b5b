import numpy as np
import pytest

from benchmarks.speed import scale


def test_made_up_pairs_have_snlis_lengths_and_recur_only_within_a_shard(monkeypatch):
    monkeypatch.setattr(scale, "SHARD_PAIRS", 600)
    rows = list(scale._rows(1800, recurring=True))
    for role, mean in (("premise", 14.1), ("hypothesis", 8.3)):
        assert np.mean([len(r[role].split()) for r in rows[:600]]) == pytest.approx(mean, rel=0.1)
    texts = [row["hypothesis"] for row in rows]
    second, third = ({tuple(text.split()) for text in texts[n : n + 600]} for n in (600, 1200))
    assert len(second) == len(third) == 16 and not second & third
    assert len(set(texts[600:])) == 1200
