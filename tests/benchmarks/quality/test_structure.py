"""The halves of the structure benchmark."""

from benchmarks.quality.structure import chosen_pairs
from tests import samples


def test_the_halves_split_the_pairs_and_keep_each_beside_its_reverse(tmp_path):
    rows = samples.rows(40, seed=0)
    rows += [row | {"premise": row["hypothesis"], "hypothesis": row["premise"]} for row in rows]
    path = str(samples.write_rows(tmp_path / "pairs.jsonl", rows))
    dev, test = ({p.id for p in chosen_pairs(path, half, None).pairs} for half in ("dev", "test"))
    assert dev and test and sorted([*dev, *test]) == list(range(80))
    assert all((number + 40) % 80 in dev for number in dev)
