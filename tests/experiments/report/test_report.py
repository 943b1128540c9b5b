import base64
import csv
import json
import re
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from nli_jax.data.pairs import Pair, Sentence
from nli_jax.evaluation import intervals
from nli_jax.evaluation.intervals import Outcomes, difference_intervals
from nli_jax.evaluation.metrics import Predictions, compare_labels
from nli_jax.evaluation.packed import pack_evaluation, pack_gold
from nli_jax.experiments.papers import HANS_CELLS, paper_figures
from tests import samples

PAIRS = [Pair(Sentence("p"), Sentence(f"h{n % 50}"), "entailment") for n in range(200)]
MINILM = {"encoder": "sentence-transformers/all-MiniLM-L6-v2"}


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "_RESAMPLES", 1000)


def record(config, right=150, seed=0, settings=None, **others):
    """A run that gets the first `right` of 200 pairs right."""
    scores = {"accuracy": right / 200, "predictions": "0" * right + "1" * (200 - right)}
    return {
        "format_version": 1,
        "config": config,
        "settings": settings or {},
        "seed": seed,
        "data": "scitail",
        "train_count": 23_596,
        "labels": ["entailment", "neutral"],
        "test": scores | pack_gold(PAIRS),
        "dev_accuracy_by_step": "1:0.5 2:0.7",
        "evaluations": {},
    } | others


@pytest.fixture
def report(command, tmp_path):
    def run(records, *words):
        (tmp_path / "records").mkdir(exist_ok=True)
        for number, content in enumerate(records):
            (tmp_path / "records" / f"{number}.json").write_text(json.dumps(content))
        return command("report", tmp_path / "records", *words)

    return run


def rendered(markdown):
    return ElementTree.fromstring(f"<x>{MarkdownIt().enable('table').render(markdown)}</x>")


def tables(outcome):
    """As a Markdown renderer reads them: a dictionary for each row, by heading."""
    found, heading = {}, None
    for element in rendered(outcome.out):
        heading = element.text if element.tag in ("h2", "h3") else heading
        if element.tag == "table":
            head, *rows = [[cell.text or "" for cell in row] for row in element.iter("tr")]
            found[heading] = [dict(zip(head, row, strict=True)) for row in rows]
    return found


def test_seeds_are_averaged_beside_the_paper_and_compared(report):
    runs = {"da": (100, 110, 120), "da_lf": (120, 100, 110), "da_sa": (150, 160, 170)}
    runs |= {"da_sa_noise": (20, 30), "da_lf_noise": (200,)}
    records = [record(c, n, seed) for c, counts in runs.items() for seed, n in enumerate(counts)]
    found = tables(report([*records, records[0]]))
    assert list(found["SciTail"][0].values()) == ["da", "3", "55.0 ± 5.0", "75.1"]
    by_pair = {(r["model"], r["against"]): r for r in found["Differences on SciTail test"]}
    assert [by_pair["da_sa", "da"][key] for key in ("difference", "paper's")] == ["+25.0", "+3.1"]
    assert {pair: row["reading"] for pair, row in by_pair.items()} == {
        ("da_lf", "da"): "no clear difference",
        ("da_lf_noise", "da"): "inconclusive: one seed",
        ("da_lf_noise", "da_lf"): "inconclusive: one seed",
        ("da_sa", "da"): "better",
        ("da_sa_noise", "da"): "worse",
        ("da_sa_noise", "da_sa"): "worse",
    }


def test_rows_get_the_right_baselines(report):
    found = tables(
        report(
            [
                *map(record, ("da", "da_sa", "esim", "esim_wide", "bert_lf", "deiste")),
                record("esim_sa", all_settings={"syntax.scale": 0.25}),
                record("da_sa", settings={"syntax.parser": "untrained"}),
                record("deiste", settings={"train.epochs": 1}),
                record("deiste_tuned", settings={"train.epochs": 1}),
                *(record(config, settings=MINILM) for config in ("bert", "bert_lf")),
                *(record(config, data="snli", train_count=25_299) for config in ("da", "da_sa")),
            ]
        )
    )
    assert [(row["model"], row["against"]) for row in found["Differences on SciTail test"]] == [
        ("da_sa", "da"),
        ("da_sa (syntax.parser=untrained)", "da"),
        ("da_sa (syntax.parser=untrained)", "da_sa"),
        ("esim_wide", "esim"),
        ("esim_sa", "esim"),
        ("esim_sa", "esim_wide"),
        ("deiste_tuned", "deiste (train.epochs=1)"),
        ("bert_lf on all-MiniLM-L6-v2", "bert on all-MiniLM-L6-v2"),
    ]
    unpublished = [row["config"] for row in found["SciTail"] if not row["paper's test"]]
    assert unpublished == ["da_sa", "esim_wide", "deiste_tuned", "bert", "bert_lf"]
    assert [list(row) for row in found["SNLI subset"]] == [["config", "seeds", "test"]] * 2


def test_of_equally_close_baselines_the_nearest_in_steps_is_taken(report):
    shorter = [record("da", settings={"train.epochs": n}, steps=100 * n) for n in (2, 4, 7)]
    found = tables(report([*shorter, record("da_sa", steps=500)]))
    assert [row["against"] for row in found["Differences on SciTail test"]] == [
        "da (train.epochs=4)"
    ]


def test_trees_and_made_pairs_are_each_compared_with_their_absence(report):
    chain, unmade = {"model.arcs": "chain"}, {"data.made_pairs": 0.0}
    cells = {"entailment": {"constituent": 0.5}}
    hans = {"evaluations": {"hans": {"accuracy": 0.5, "hans": cells}}}
    changes = [{}, chain, unmade, chain | unmade]
    outcome = report(
        [record("tree_robust", 100 + 2**n, 0, c, **hans) for n, c in enumerate(changes, 1)]
    )
    rows = tables(outcome)["Differences on SciTail test"]
    assert sorted(row["difference"] for row in rows) == ["+1.0", "+3.0", "+4.0", "+6.0"]
    assert "knowing HANS" in outcome.out
    assert "knowing HANS" not in report([record("tree_robust", settings=unmade, **hans)] * 4).out


def test_a_record_from_before_a_default_changed_is_not_a_seed_of_todays_config(report):
    today = {"all_settings": {"data.vector_norm": 2.5}}
    earlier = [record("deiste", 100), record("deiste", 100, 1, all_settings={"train.epochs": 3})]
    found = tables(report([*earlier, record("deiste", 150, 2, **today)]))
    assert [(row["settings"], row["seeds"]) for row in found["SciTail"]] == [
        ("", "1"),
        ("data.vector_norm=0.0", "2"),
    ]
    (row,) = found["Differences on SciTail test"]
    assert (row["against"], row["difference"]) == ("deiste", "-25.0")


def test_a_record_that_chose_what_became_the_default_is_a_seed_of_todays_config(report):
    quarter = {"syntax.scale": 0.25}
    records = [record("esim_sa", settings=quarter), record("esim_sa", seed=1, all_settings=quarter)]
    found = tables(report([*records, record("esim_sa", seed=2)]))["SciTail"]
    assert [(row["settings"], row["seeds"], row["paper's test"]) for row in found] == [
        ("", "2", "81.3"),
        ("syntax.scale=1.0", "1", "81.3"),
    ]


def test_runs_scored_on_other_pairs_get_no_interval(report):
    records = [record(config, seed=seed) for config in ("da", "da_sa") for seed in (0, 1)]
    records[0]["test"] |= pack_gold(PAIRS[:1] * 200)
    (row,) = tables(report(records))["Differences on SciTail test"]
    assert row["reading"] == "inconclusive: not paired" and "95% interval" not in row


def test_hans_and_rte5_stand_beside_the_papers(report):
    cells = {
        "entailment": {"constituent": 0.3, "lexical_overlap": 0.1, "subsequence": 0.2},
        "non-entailment": {"constituent": 0.6, "lexical_overlap": 0.4, "subsequence": 0.5},
    }
    hans = record("da", evaluations={"hans": {"accuracy": 0.35, "hans": cells}})
    rte5 = record("deiste", evaluations={"rte5": {"accuracy": 0.57}})
    found = tables(report([hans, record("da", seed=1), rte5]))
    measured, reference = (list(row.values()) for row in found["HANS, after training on SciTail"])
    assert measured == ["da", "1", "10.0", "20.0", "30.0", "40.0", "50.0", "60.0", "35.0"]
    assert reference[2:] == ["93.4", "89.1", "90.3", "7.1", "9.9", "11.0", "50.1"]
    (row,) = found["Other sets, after training on SciTail"]
    assert (row["RTE-5 test"], row["paper's RTE-5 test"]) == ("57.0", "60.2")


@samples.needs_shared
def test_pangs_figures_are_those_that_the_paper_prints():
    text = (samples.SHARED.parent / "papers" / "pang2019.md").read_text(encoding="utf-8")
    text = re.sub("</?b>", "", re.sub(" ?<sub>N</sub>", "_noise", text))
    rows = re.findall(r"^([A-Z][\w+-]+)\t(?:(\w{4,7})(?:-mm)?\t)?((?:[\d.]+\s){7,8})", text, re.M)
    assert len(rows) == 10 + 5 + 8
    for model, hans_data, figures in rows:
        config = model.lower().replace("-", "").replace("+", "_")
        names = [(data, split) for data in ("snli", "scitail") for split in ("dev", "test")]
        names += [("mnli", f"{s}_{m}") for m in ("matched", "mismatched") for s in ("dev", "test")]
        names = [(hans_data.lower(), cell) for cell in HANS_CELLS] if hans_data else names
        measured = [paper_figures(config, data, {}, searched=False)[name] for data, name in names]
        assert measured == list(map(float, figures.split()))


def difference_interval(candidate, baseline):
    return difference_intervals([(candidate, baseline)])[0]


def test_an_interval_does_not_depend_on_the_other_comparisons():
    random, groups = np.random.default_rng(0), np.arange(60) // 2
    comparisons = [
        tuple({seed: Outcomes(random.random(60) < 0.6, groups) for seed in side} for side in seeds)
        for seeds in [("01", "01"), ("0", "012"), ("01", "12"), ("01", "01"), ("012", "0")]
    ]
    assert difference_intervals(comparisons) == [difference_interval(*c) for c in comparisons]


def test_the_interval_has_the_width_that_theory_gives():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 4)
    measured = random.random(300) < 0.7
    reference = measured & (random.random(300) < 0.8)
    low, high = difference_interval(
        *({0: Outcomes(r[groups], groups)} for r in (measured, reference))
    )
    gain = measured.astype(float) - reference
    assert (high - low) / 2 == pytest.approx(1.96 * gain.std() / np.sqrt(300), rel=0.1)
    assert (high + low) / 2 == pytest.approx(gain.mean(), abs=0.01)

    # If all hypotheses fare alike only the seeds vary; their noise cancels if both sides share it.
    def runs(counts, first_seed=0):
        outcomes = [
            Outcomes(np.tile(np.arange(1000) < n, 10), np.arange(10).repeat(1000)) for n in counts
        ]
        return dict(enumerate(outcomes, first_seed))

    counts = random.normal(500, 50, 8).round()
    assert difference_interval(runs(counts + 10), runs(counts)) == pytest.approx((0.01, 0.01))
    low, high = difference_interval(runs(counts + 10), runs(counts, first_seed=8))
    error = np.sqrt(2 * counts.var(ddof=1) / 8) / 1000
    assert (high - low) / 2 == pytest.approx(1.96 * error, rel=0.1)


def test_users_text_stays_text(report, tmp_path):
    text = r"<script>x</script> | *a* _b_ [c](d) $\e$ &amp; <!-- report: end -->"
    odd = {"settings": {"syntax.parser": text}, "note": text, "data": text}
    records = [record("da", data=text), record("da_sa", **odd)]
    outcome = report(records)
    assert tables(outcome)[text][1]["settings"] == f"syntax.parser={text}"
    assert rendered(outcome.out)[-1].text == f"Note 1: {text}"

    assert report(records, f"--html={tmp_path / 'page.html'}").out == ""
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and not re.search('(src|href)="(?!data:|#)', page)
    pictures = re.findall('base64,(.*?)"', page)
    assert len(pictures) == 2
    for picture in pictures:
        assert r"$\e$" in "".join(ElementTree.fromstring(base64.b64decode(picture)).itertext())


def test_a_run_of_one_step_gets_no_learning_curve(report, tmp_path):
    report([record("majority", steps=1), record("da", steps=2)], f"--html={tmp_path / 'a.html'}")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert re.findall(r"by step: (\w+)", page) == ["da"]


def test_only_the_text_between_the_markers_is_replaced(report, tmp_path):
    file = tmp_path / "page.md"
    file.write_text("Mine.")
    assert "report: begin" in report([record("da")], f"--markdown={file}").err
    assert file.read_text() == "Mine."
    file.unlink()
    report([record("da", 100)], f"--markdown={file}")
    file.write_text(f"Before.\n{file.read_text()}After.\n")
    before = file.read_text()
    report([record("da", 120)], f"--markdown={file}")
    assert file.read_text() == before.replace("50.0", "60.0") != before


@pytest.mark.parametrize(
    ("content", "message"),
    [([], "no finished"), ([{}], "format version"), ([{"format_version": 1}], "not a record")],
)
def test_what_is_no_record_is_refused(report, content, message):
    outcome = report(content)
    assert outcome.status == 1 and message in outcome.err


def evaluation(right, pairs=PAIRS):
    classes = ["entailment", "neutral"]
    predictions = Predictions(classes, [classes[n >= right] for n in range(200)])
    packed = pack_evaluation(predictions, pairs, compare_labels(classes, classes[:1]))
    return {"mine.csv": {"accuracy": right / 200, **packed}}


def old_evaluation(right):
    """Returns an evaluation in the older format, with one bit for each pair under `outcomes`."""
    scores = evaluation(right)["mine.csv"]
    bits = base64.b64encode(zlib.compress(np.packbits(np.arange(200) < right).tobytes())).decode()
    outcomes = {"pairs": scores["pairs_digest"], "right": bits, "hypotheses": scores["hypotheses"]}
    return {"mine.csv": {"accuracy": right / 200, "outcomes": outcomes}}


@pytest.mark.parametrize("old_runs", [0, 1, 2, 4])
def test_an_evaluation_set_has_the_interval_of_a_split_in_either_format(old_runs, report):
    runs = [("da", 100, 0), ("da", 110, 1), ("da_sa", 150, 0), ("da_sa", 170, 1)]
    records = [
        record(
            config, right, seed, evaluations=(old_evaluation if n < old_runs else evaluation)(right)
        )
        for n, (config, right, seed) in enumerate(runs)
    ]
    others = [Pair(Sentence("other"), pair.hypothesis, pair.label) for pair in PAIRS]
    found = tables(report([*records, record("da_lf", evaluations=evaluation(9, others))]))
    (measured,) = found["Differences on mine.csv, after training on SciTail"]
    assert measured.items() <= found["Differences on SciTail test"][1].items()
    assert measured["reading"] == "better"


def test_a_brief_report_has_the_same_intervals_but_no_conditions_or_single_seeds(report):
    runs = [("da", 100, 0), ("da", 110, 1), ("da_sa", 150, 0), ("da_sa", 170, 1), ("da_lf", 9, 0)]
    records = [record(c, n, seed, evaluations=evaluation(n), note="busy") for c, n, seed in runs]
    whole, brief = tables(report(records)), tables(report(records, "--brief"))
    assert "Conditions" in whole.keys() - brief.keys() and brief["SciTail"] == whole["SciTail"]
    cell = "{difference} ({95% interval})".format(**whole["Differences on SciTail test"][1])
    assert brief["Differences, after training on SciTail"] == [
        {"model": "da_sa", "against": "da", "test": cell, "mine.csv": cell}
    ]


def test_collapsed_and_unfinished_runs_are_marked(report):
    def run(config, seed, ones, best_step, **others):
        dev = {"accuracy": 0.5, "predictions": "1" * ones + "0" * (200 - ones), "gold": "01" * 100}
        return record(config, seed=seed, dev=dev, steps=2, best_step=best_step, **others)

    records = [
        run("da", 0, 199, 1),
        run("da", 1, 190, 2),
        run("da", 2, 90, 2),
        run("esim", 0, 0, 1),
    ]
    records.append(run("bert", 0, 90, 2, dev_accuracy_by_step="2:0.5"))
    remarks = [row["remarks"] for row in tables(report(records))["SciTail"]]
    assert remarks == ["collapsed (seed 0); still improving (seeds 1, 2)", "collapsed", ""]


def test_csv_and_latex_hold_the_figures_and_keep_text_as_text(report, tmp_path):
    hostile = r"=1+\input{x}_%$&#~^"
    records = [record("da", 101), record("da", 110, 1), record("da_sa", 90), record(hostile)]
    assert report(records, f"--csv={tmp_path / 'c'}", f"--latex={tmp_path / 'l'}").out == ""
    da, _, odd, difference = csv.DictReader((tmp_path / "c").read_text().splitlines())
    assert [float(da[key]) for key in ("accuracy", "deviation", "paper")] == pytest.approx(
        [52.75, np.std([50.5, 55], ddof=1), 75.1]
    )
    assert float(difference["low"]) < float(difference["difference"]) == pytest.approx(-7.75)
    assert (difference["against"], odd["config"]) == ("da", f"'{hostile}")
    latex = (tmp_path / "l").read_text()
    assert r"{}da & 2 & 52.8 $\pm$ 3.2 & 75.1 \\" in latex and r"{}da\_sa & da & -7.8" in latex
    assert r"=1+\textbackslash{}input\{x\}\_\%\$\&\#\textasciitilde{}\textasciicircum{}" in latex
