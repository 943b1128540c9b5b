"""Writes api.md from the signatures and docstrings of the public names. Run it with `make api`."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import nli_jax
import parser_port

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# Python API

These are the public Python names; all others may change. `make api` writes this page from their
signatures and docstrings. [Models](models.md) defines +LF, +SA and SWR, and
[Your own models](extending.md) shows the building blocks in use."""
SECTIONS = {
    "The package nli_jax": [f"nli_jax.{name}" for name in nli_jax.__all__],
    "Other results": [
        "nli_jax.applications.results.Results",
        "nli_jax.applications.zero_shot.Classification",
        *(
            f"nli_jax.applications.grounding.results.{name}"
            for name in ("AnswerCheck", "SentenceCheck", "Evidence", "Verdict")
        ),
        "nli_jax.evaluation.explain.drawing.Drawing",
        "nli_jax.inference.pure_function.Inputs",
        *(f"nli_jax.evaluation.tables.{name}" for name in ("Scores", "Comparison")),
    ],
    "Configs": ["nli_jax.config.extend"],
    "The package parser_port": [f"parser_port.{name}" for name in parser_port.__all__],
}
# The public methods and properties of each class. Its annotated fields are always listed.
MEMBERS = {
    "Fusion": ["widened"],
    "Parser": ["width", "parse", "encode"],
    "Drawing": ["save"],
    "Predictor": [
        *("labels", "predict", "embed", "classify", "check", "check_answer", "explain"),
        *("function", "encode", "warm_up"),
    ],
    "Results": ["to_pandas", "to_polars"],
    "Prepared": ["__init__", "labels", "new_model", "batches", "save"],
    "SyntacticTerm": ["__init__", "__call__"],
    "WordEmbedding": ["__init__", "__call__"],
}


def declaration(source: str, node: ast.stmt) -> str:
    """Returns a function's signature, or a class's name and fields, as the source has them."""
    if isinstance(node, ast.ClassDef):
        fields = [ast.unparse(line) for line in node.body if isinstance(line, ast.AnnAssign)]
        return "\n    ".join([f"class {node.name}:", *fields]) if fields else f"class {node.name}"
    return source.partition(":\n")[0]


def entry(heading: str, value: Any) -> Iterator[str]:
    """Yields the heading, declaration and docstring of a function, property or class."""
    defined: Any = value.fget if isinstance(value, property) else value
    source = textwrap.dedent(inspect.getsource(defined))
    node: Any = ast.parse(source).body[0]
    yield heading
    yield f"```text\n{declaration(source, node)}\n```"
    if docstring := ast.get_docstring(node):
        yield docstring


def page() -> str:
    """Returns the text of api.md."""
    blocks = [INTRODUCTION]
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names:
            value = resolve_name(name)
            blocks += entry(f"### `{name}`", value)
            for member in MEMBERS.get(value.__name__, []):
                blocks += entry(f"#### `{value.__name__}.{member}`", getattr(value, member))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
