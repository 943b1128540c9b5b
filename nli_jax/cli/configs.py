"""Lists the built-in configs, or shows one config's fields with their values and meanings."""

import json
import shutil
import textwrap
from argparse import ArgumentParser, Namespace


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME|FILE", help="the config to show in full")


def run(arguments: Namespace) -> None:
    from nli_jax.config import as_text, config_names, field_meanings, flatten, get_config, summary

    if arguments.name is None:
        print(_columns({name: summary(name) for name in config_names()}))
        return
    fields, meanings = flatten(get_config(arguments.name).to_dict()), field_meanings()
    lines = {
        f"{field}={as_text(value) or json.dumps('')}": meanings.get(field, "")
        for field, value in sorted(fields.items(), key=lambda item: ("." in item[0], item[0]))
    }
    print(f"{summary(arguments.name)}\nSet a field with --config.FIELD=VALUE.\n".lstrip())
    print(_columns(lines))


def _columns(lines: dict[str, str]) -> str:
    """Formats a dictionary as two columns, wrapping the second to the terminal's width."""
    indent, width = max(map(len, lines)) + 2, shutil.get_terminal_size((200, 0)).columns
    return "\n".join(
        key.ljust(indent) + f"\n{' ' * indent}".join(textwrap.wrap(text, max(width - indent, 40)))
        for key, text in lines.items()
    )
