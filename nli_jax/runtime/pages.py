"""Renders self-contained HTML pages from Jinja templates, escaping every value."""

import base64
from pathlib import Path
from typing import Any

from parser_port.tokenizer import replace_surrogates


def render_page(template: str, **values: Any) -> str:
    """Returns the HTML of a template, given by its path within `nli_jax`, filled with `values`."""
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parents[1])
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return replace_surrogates(pages.get_template(template).render(values))
