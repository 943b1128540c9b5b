"""Hashes the user's code behind a registered model, so that a run notices when the code changes."""

import ast
import functools
import inspect
import re
import sys
import sysconfig
import textwrap
import types
from collections.abc import Callable, Iterator
from typing import Any

from nli_jax.runtime.file_digests import text_digest

_PROJECT_PACKAGES = ("nli_jax", "parser_port")
_PLAIN = (str, bytes, int, float, type(None))


@functools.cache
def code_digest(build: Callable[..., Any]) -> str:
    """Hashes `build`, and the user's functions, classes and constants that it refers to.

    Comments, docstrings and layout do not count, nor does the rest of its file, such as a config's
    epochs. Libraries count by name only, so that a run resumes after an upgrade.
    """
    home = getattr(getattr(build, "func", build), "__module__", "")
    return text_digest(list(_Walk(home.partition(".")[0]).parts(build)))


class _Walk:
    """Follows an object's references through the user's code, which includes all of `package`."""

    def __init__(self, package: str):
        self._package = package
        self._seen: dict[object, object] = {}

    def _is_user_code(self, module_name: str) -> bool:
        package = module_name.partition(".")[0]
        if package in _PROJECT_PACKAGES or package == self._package:
            return package not in _PROJECT_PACKAGES
        file = getattr(sys.modules.get(module_name), "__file__", None) or ""
        installed = re.search("(site|dist)-packages", file) or file.startswith(
            sysconfig.get_path("stdlib")
        )
        return not installed and package not in sys.stdlib_module_names

    def parts(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[str]:
        """Yields strings that describe `value`. Only a module's attributes in `names` count."""
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(repr(item) for item in value if isinstance(item, _PLAIN))
        elif (key := (id(value), names if inspect.ismodule(value) else ())) not in self._seen:
            self._seen[key] = value  # It is kept alive, so that its id is not reused.
            for inner in self._referenced_by(value, names):
                yield from self.parts(*inner)

    def _referenced_by(self, value: Any, names: tuple[str, ...]) -> list[tuple]:
        if isinstance(value, list | tuple | dict):
            items = [*value, *value.values()] if isinstance(value, dict) else value
            return [(item,) for item in items]
        if isinstance(value, functools.partial):
            return [(value.func,), (value.args,), (value.keywords,)]
        if isinstance(value, property):
            return [(value.fget,)]
        if inspect.ismodule(value):
            members = vars(value) if self._is_user_code(value.__name__) else {}
            return [(members[name], names) for name in names if name in members]
        value = inspect.unwrap(getattr(value, "__func__", value))
        if not self._is_user_code(getattr(value, "__module__", None) or "builtins"):
            return [(value.tolist() if _is_array(value) else getattr(value, "__name__", ""),)]
        if isinstance(value, types.FunctionType):
            return _function_parts(value)
        # Flax adds private attributes to a class, which differ between its versions.
        members = {
            name: member
            for name, member in getattr(value, "__dict__", {}).items()
            if not name.startswith("_") or _is_written_method(member)
        }
        return [(members,), (getattr(value, "__bases__", type(value)),)]


def _is_written_method(member: Any) -> bool:
    """Returns whether a class member is a method in the source, not a generated one."""
    function = inspect.unwrap(getattr(member, "__func__", member))
    return inspect.isfunction(function) and "__create_fn__" not in function.__code__.co_qualname


def _is_array(value: Any) -> bool:
    return hasattr(value, "tolist") and not isinstance(value, type)


def _function_parts(function: types.FunctionType) -> list[tuple]:
    """Returns a function's text, its defaults, and the values of the outer names that it uses."""
    names = _names_in(function.__code__)
    outer = [function.__globals__[name] for name in names if name in function.__globals__]
    outer += [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return [(_text_of(function),), (defaults,), *((value, names) for value in outer)]


def _names_in(code: types.CodeType) -> tuple[str, ...]:
    nested = (_names_in(inner) for inner in code.co_consts if inspect.iscode(inner))
    return tuple(sorted(set(code.co_names).union(*nested)))


def _text_of(function: types.FunctionType) -> object:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # It was typed at a prompt, or is a lambda within a long line.
        code = function.__code__
        return code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, _PLAIN)]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:]
    return ast.unparse(tree)
