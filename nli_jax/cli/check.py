"""Checks answers against their sources, or claims against a document."""

from __future__ import annotations

import dataclasses
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nli_jax.cli import flags
from nli_jax.data.formats.result_rows import COLUMN_PREFIXES, ROW_FORMATS, write_rows
from nli_jax.runtime.outputs import STANDARD_OUTPUT, json_output, output_format, text_output
from nli_jax.runtime.process_settings import prepare_process
from parser_port.errors import InputError
from parser_port.io.chunks import started

OUTPUTS = {"output": ROW_FORMATS, "scores": ("json",), "html": ("html",)}


def add_flags(parser: ArgumentParser) -> None:
    flags.add_model(parser)
    file: dict[str, Any] = {"type": flags.path, "action": flags.Once, "metavar": "FILE"}
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--input", help="rows of an answer and its sources; - is standard input", **file)
    add("--document", help="one plain text or Markdown file to check --claims against", **file)
    text = "the lowest score that counts as supported; default: 0.5"
    parser.add_argument("--threshold", type=float, action=flags.Once, metavar="T", help=text)
    flags.add_structure(parser)
    flags.add_row_output(parser)
    add = parser.add_argument_group("with --input").add_argument
    add("--html", help="also write a page with the unsupported sentences marked", **file)
    add("--scores", help="also write AUC, balanced accuracy and F1 on the gold labels", **file)
    text = "which columns hold the answer, sources, question, label and id; also takes sheet=NAME"
    add("--columns", action=flags.Once, metavar="ROLE=NAME,...", help=text)
    text = "what the gold labels mean, such as 1=supported,0=unsupported"
    add("--labels", action=flags.Once, metavar="FROM=TO,...", help=text)
    parser.add_argument("--claims", help="with --document: a claim a line, or a table", **file)
    flags.add_text_file_options(parser, "claim")
    flags.add_model_options(parser)


def run(arguments: Namespace) -> None:
    prepare_process()
    from nli_jax.applications.grounding.answers import THRESHOLD, require_threshold

    threshold = require_threshold(THRESHOLD if arguments.threshold is None else arguments.threshold)
    if arguments.input:
        flags.refuse_flags(arguments, "--input", "claims", "column")
        _check_answers(arguments, threshold)
    else:
        flags.refuse_flags(arguments, "--document", "html", "scores", "columns", "labels")
        _check_claims(arguments, threshold)


def _as_row(result: Any, arguments: Namespace) -> dict[str, Any]:
    """Returns a result as plain data, in which `reason` appears only under --structure."""

    def kept(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in fields if arguments.structure or name != "reason"}

    return dataclasses.asdict(result, dict_factory=kept)


def _check_claims(arguments: Namespace, threshold: float) -> None:
    from nli_jax.applications.grounding.documents import check_claims
    from nli_jax.data.formats.answer_rows import MAX_CHARACTERS
    from nli_jax.data.formats.text_rows import CLAIM_NAMES, read_document

    if not arguments.claims:
        raise InputError("--document needs --claims.")
    if arguments.document == arguments.claims == Path("-"):
        raise InputError("Only one of --document and --claims can be standard input.")
    claims = flags.texts_in(arguments.claims, CLAIM_NAMES, arguments)
    document = read_document(arguments.document, MAX_CHARACTERS, arguments.encoding)
    predictor = flags.load_model(arguments.model, arguments, arguments.structure)
    verdicts = check_claims(predictor, document, claims, threshold)
    rows = ({"id": claim_id, **_as_row(verdict, arguments)} for claim_id, verdict in verdicts)
    by_label = [COLUMN_PREFIXES["probabilities"] + label for label in predictor.labels]
    columns = ["id", "claim", "label", "score", *by_label, "evidence"]
    write_rows(rows, columns + ["reason"] * arguments.structure, arguments.output)


def _check_answers(arguments: Namespace, threshold: float) -> None:
    from nli_jax.applications.grounding.answers import check_answers
    from nli_jax.applications.grounding.page import check_page, page_entry
    from nli_jax.data.formats.answer_rows import ANSWER_ROLES, read_answers
    from nli_jax.data.formats.columns import parse_columns
    from nli_jax.data.splits import parse_read_options
    from nli_jax.evaluation.caveats import caveats, warn_about_caveats
    from nli_jax.evaluation.detection import detection_scores, format_detection
    from nli_jax.runtime.locations import portable

    if arguments.labels and not arguments.scores:
        raise InputError("--labels applies only with --scores.")
    options = parse_read_options(None, arguments.labels, arguments.encoding)
    options = options._replace(columns=parse_columns(arguments.columns or "", ANSWER_ROLES))
    rows = read_answers(arguments.input, options, with_gold=bool(arguments.scores))
    rows = started(rows)  # A bad file fails before a model is loaded.
    predictor = flags.load_model(arguments.model, arguments, arguments.structure)
    is_table = output_format(arguments.output, ROW_FORMATS) in ("csv", "tsv")
    entries, scored = [], []

    def results() -> Iterator[dict[str, Any]]:
        for row, result, _ in check_answers(predictor, rows, threshold):
            if arguments.html:
                entries.append(page_entry(row, result))
            if arguments.scores:
                scored.append((result.score, row.is_supported))
            cells = {"answer": row.answer, **result.cells()} if is_table else {}
            yield {"id": row.id, **_as_row(result, arguments), **cells}

    if arguments.output or STANDARD_OUTPUT not in (arguments.scores, arguments.html):
        columns = ["id", "label", "score", "answer", "unsupported", "note"]
        write_rows(results(), columns + ["reason"] * arguments.structure, arguments.output)
    else:  # Standard output is taken.
        for _ in results():
            pass
    if arguments.html:
        with text_output(arguments.html) as file:
            file.write(check_page(entries, portable(arguments.model), threshold))
    if arguments.scores:
        scores = [score for score, gold in scored if gold is not None]
        measures = detection_scores(scores, [g for _, g in scored if g is not None], threshold)
        measures |= caveats((), left_out=len(scored) - len(scores))
        warn_about_caveats(measures, str(arguments.input))
        json_output(arguments.scores, measures)
        print(format_detection(measures), file=sys.stderr)
