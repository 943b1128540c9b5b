"""`check`: its windows, the rule that combines them, and the command."""

import itertools
import random

import numpy as np
import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.applications.claims import deciding_window
from nli_jax.applications.windows import Document
from parser_port.tokenizer import sentence_spans
from tests import samples


def test_sentences_survive_abbreviations_wrapping_lists_and_other_scripts():
    expected = [
        "A title",
        "Dr. Li paid $5.20 in the\r\nU.S. today.",
        "Why?",
        "- one",
        "- two",
        "雨。",
        "雪",
    ]
    text = " {}\r\n \r\n{}  {}\n{}\n{}\n\n{}{}\n".format(*expected)
    assert [text[start:end] for start, end in sentence_spans(text)] == expected


@pytest.mark.parametrize("seed", range(20))
def test_windows_fit_overlap_and_leave_nothing_out(seed):
    draw = random.Random(seed)
    parts = ["cat", "Dog", "sees", ". ", ". ", " ", " ", " ", "\n", "\n\n", "x" * 300, "。"]
    text = "A " + "".join(draw.choices(parts, [9] * 10 + [0.3, 1], k=draw.randint(1, 300)))
    document, token_budget = Document(text, len), draw.randint(8, 90)
    windows, sentences = document.windows(token_budget), list(sentence_spans(text))
    assert all(0 < len(document.premise(span)) <= token_budget for span in windows)
    read = {place for start, end in windows for place in range(start, end)}
    assert all(letter.isspace() or place in read for place, letter in enumerate(text))
    # Whatever fits, be it a sentence or two neighbours, is whole in some window.
    for first, last in [
        *zip(sentences, sentences, strict=True),
        *itertools.pairwise(sentences),
    ]:
        if len(document.premise((first[0], last[1]))) <= token_budget:
            assert any(start <= first[0] and last[1] <= end for start, end in windows)


def test_entailment_counts_anywhere_and_contradiction_only_where_it_is_relevant():
    passages = ["The sky is blue.", "The harbours were open.", "The harbour and the sky."]
    table = np.array([[0.98, 0.01, 0.01], [0.1, 0.2, 0.7], [0.3, 0.3, 0.4]])
    assert deciding_window("The harbour is closed.", passages, table, entailment=1) == 1
    assert deciding_window("Nothing alike.", passages, table, entailment=1) == 0
    table[0] = [0.2, 0.5, 0.3]
    assert deciding_window("The harbour is closed.", passages, table, entailment=1) == 0


@pytest.mark.parametrize("name", ["bert_lf", "da"])
def test_a_verdict_is_the_prediction_for_its_evidence(name, trained, command, tmp_path):
    model, claims = nli_jax.load(trained(name)), ["No fox sees", "A hen likes", "No fox sees"]
    document = (
        " ".join(f"{row['premise']}." for row in samples.rows(12, 0)) + " A big" + " cow" * 60
    )
    (tmp_path / "document").write_text(document, encoding="utf-16")
    (tmp_path / "claims").write_text("\n".join(claims))
    files = [f"--{own}={tmp_path / own}" for own in ("document", "claims")]
    outcome = command("check", f"--model={trained(name)}", *files)
    rows = samples.read_rows(outcome.out)
    assert [row["claim"] for row in rows] == claims and "Cut" not in outcome.err
    assert ("overlapping parts" in outcome.err) == (name == "bert_lf")
    for row, said in zip(
        rows, model.predict([(r["evidence"], r["claim"]) for r in rows]), strict=True
    ):
        assert row["evidence"] in document and row["label"] == said.label
        assert row["probabilities"] == pytest.approx(said.probabilities, abs=1e-5)
    for given, message in [
        ((" ", "a"), "is empty"),
        (("a", [" "]), "is empty"),
        (("a", "a " * 300), "too long"),
    ]:
        with pytest.raises(InputError, match=message):
            model.check(*given)
