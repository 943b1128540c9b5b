"""Reads the files in configs/ on a machine that may lack `ml_collections`."""

import ast
from pathlib import Path
from typing import Any

Config = dict[str, Any]


def read_config(name: str) -> Config:
    """Returns a shipped config as nested dictionaries, by parsing its file instead of running it.

    Each file returns `ConfigDict({...})` or `extend("base", ...)`, with only literal arguments.
    """
    tree = ast.parse((Path(__file__).parents[2] / "configs" / f"{name}.py").read_bytes())
    call: Any = next(node.value for node in ast.walk(tree) if isinstance(node, ast.Return))
    base = ast.literal_eval(call.args[0])
    config = read_config(base) if isinstance(base, str) else base
    for keyword in call.keywords:
        key, value = keyword.arg, ast.literal_eval(keyword.value)
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    return config
