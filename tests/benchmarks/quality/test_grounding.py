"""The grounding benchmark scores both rules on the same rows, and reuses its cached logits."""

import json

from benchmarks.quality import grounding
from nli_jax.inference.scorer import PairScorer
from tests import samples


def test_a_second_run_gives_the_same_figures_from_the_cache(trained, tmp_path, capsys, monkeypatch):
    rows = [
        {"document": f"{row['premise']}. A hen.", "claim": row["hypothesis"], "label": label}
        for row, label in zip(samples.rows(6, 0), ["supported", "unsupported"] * 3, strict=True)
    ]
    words = [str(samples.write_rows(tmp_path / "rows", rows)), f"--model={trained('da')}"]
    words += ["--windows", "--sample=4", f"--cache={tmp_path / 'cache'}"]
    capsys.readouterr()
    grounding.main(words)
    first = json.loads(capsys.readouterr().out)
    assert first["count"] == first["windows"]["count"] == 4 and first["tokens"] > 0
    monkeypatch.setattr(PairScorer, "logits", None)
    grounding.main(words)
    assert json.loads(capsys.readouterr().out) == first
