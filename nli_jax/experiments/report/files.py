"""Writes a report as Markdown, HTML, LaTeX or CSV."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nli_jax.data.formats.result_rows import write_cells
from nli_jax.experiments.records import read_records
from nli_jax.experiments.report.content import blocks
from nli_jax.experiments.report.figures import figures
from nli_jax.experiments.report.rows import group
from nli_jax.runtime.document import to_latex, to_markdown
from nli_jax.runtime.outputs import is_stream, text_output
from nli_jax.runtime.pages import render_page
from parser_port.errors import InputError
from parser_port.io.text_files import read_lines

_PAGE = "experiments/report/report.html"
_BEGIN, _END = "<!-- report: begin -->", "<!-- report: end -->"


def _between_markers(path: Path, markdown: str) -> str:
    """Returns the contents of `path`, with `markdown` in place of the text between the markers."""
    text = _BEGIN + _END + "\n"
    if path.is_file():
        text = "".join(read_lines(path)) or text
    before, _, rest = text.partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not end:
        raise InputError(
            f"{path} would be overwritten. Put the lines {_BEGIN} and {_END} where the tables "
            "should go, or name a new file."
        )
    return f"{before}{_BEGIN}\n\n{markdown}\n{_END}{after}"


def report(sources: Sequence[Path], files: Mapping[str, Path], *, brief: bool = False) -> None:
    """Reads the records in `sources`, and writes the report to each of `files`.

    `files` maps markdown, html, latex or csv to a path. If it is empty, Markdown is printed.
    """
    records = [r for source in sources for r in read_records(source) if not r.get("trial")]
    sections = group(records)
    if not any(section.splits for section in sections):
        raise InputError(f"There is no finished NLI run in {', '.join(map(str, sources))}.")
    for form, path in (files or {"markdown": Path("-")}).items():
        with text_output(path) as file:
            if form == "csv":
                write_cells(file, figures(sections))
            elif form == "html":
                shown = list(blocks(sections, curves=True, brief=brief))
                file.write(render_page(_PAGE, title="nli-jax results", blocks=shown))
            elif form == "latex":
                file.write(to_latex(blocks(sections, curves=False, brief=brief)))
            else:
                text = to_markdown(blocks(sections, curves=False, brief=brief))
                file.write(_between_markers(path, text) if not is_stream(path) else text)
