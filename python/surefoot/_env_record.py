"""What a run folder keeps of how environments were made: their options, and the versions of their libraries."""

import contextlib
import functools
import importlib.metadata
import inspect
import json
import sys
from collections.abc import Callable, Iterable
from typing import Any

from surefoot._plain import Decoder, NotPlainError, encode
from surefoot._reach import is_users, package_of

#: A table with one of these keys alone stands for a tuple, for other plain data, and for an object that is not kept.
_TUPLE, _PLAIN, _OBJECT = _TAGS = ("__tuple__", "__plain__", "__object__")
#: A config file has room for a megabyte.
_MAX_CHARACTERS = 200_000


def _as_json(value: Any) -> Any:
    if value is None or type(value) in (bool, str) or (type(value) in (int, float) and abs(value) < 2**63):
        return value
    if type(value) in (list, tuple):
        items = [_as_json(item) for item in value]
        return items if type(value) is list else {_TUPLE: items}
    # A file reads the table {"none": true} as None, and puts tables after other values.
    if type(value) is dict and all(type(key) is str and key not in (*_TAGS, "none") for key in value):
        parts = {key: _as_json(item) for key, item in value.items()}
        are_tables = [part is None or type(part) is dict for part in parts.values()]
        if are_tables == sorted(are_tables):
            return parts
    return {_PLAIN: json.dumps(encode(value))}


def record_options(options: dict[str, Any]) -> dict[str, Any]:
    """`options` as they can stand in a file, and come back with the same types."""
    recorded, room = {}, _MAX_CHARACTERS
    for name, value in options.items():
        recorded[name] = {_OBJECT: type(value).__name__}
        with contextlib.suppress(NotPlainError, RecursionError):
            if getattr(value, "nbytes", 0) < room and (size := len(json.dumps(data := _as_json(value)))) < room:
                recorded[name], room = data, room - size
    return recorded


def without_objects(recorded: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in recorded.items() if not (type(value) is dict and _OBJECT in value)}


def _from_json(name: str, value: Any) -> Any:
    if type(value) is list:
        items = [_from_json(name, item) for item in value]
    elif type(value) is not dict:
        return value
    elif value.keys() == {_TUPLE}:
        return tuple(_from_json(name, value[_TUPLE]))
    elif value.keys() == {_PLAIN}:
        try:
            return Decoder()(json.loads(value[_PLAIN]))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"the recorded option {name!r} is damaged: {error}") from None
    elif value.keys() == {_OBJECT}:
        raise ValueError(
            f"the option {name!r} was a {value[_OBJECT]}, which files do not hold: pass it again in env_kwargs"
        )
    else:
        parts = {key: _from_json(name, item) for key, item in value.items()}
        return value if all(parts[key] is value[key] for key in value) else parts
    # The user's own list or dictionary stays the same object, since they may change it later.
    return value if all(new is old for new, old in zip(items, value, strict=True)) else items


def read_options(options: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `record_options`. Values that come from no file pass as they are."""
    return {name: _from_json(name, value) for name, value in options.items()}


def accepted(recorded: dict[str, Any], make: Callable[..., object]) -> dict[str, Any]:
    """The `recorded` options that `make` takes and does not set itself."""
    try:
        parameters = inspect.signature(make).parameters
    except ValueError:
        return recorded
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    own = make.keywords if isinstance(make, functools.partial) else {}
    return {name: value for name, value in recorded.items() if (takes_any or name in parameters) and name not in own}


def versions(modules: Iterable[str]) -> dict[str, str]:
    """The versions of Gymnasium and of the installed packages among `modules`."""
    packages = {"gymnasium", *(package_of(module) for module in modules if not is_users(module))}
    found = {package: _version(package) for package in sorted(packages - sys.stdlib_module_names - {"surefoot"})}
    return {package: version for package, version in found.items() if version}


@functools.cache
def _version(package: str) -> str | None:
    if isinstance(stated := getattr(sys.modules.get(package), "__version__", None), str):
        return stated
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None
