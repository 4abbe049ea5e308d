"""What `env_method` and `set_attr` change in an environment, in a form that other copies can take on.

The change is carried over and the call never is, since a call may do things that must happen only once.
"""

import contextlib
import copy
import enum
import json
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from surefoot._bytecode import attributes, overwritten_by_reset
from surefoot._checksum import checksum
from surefoot._plain import Decoder, NotPlainError, encode
from surefoot._reach import has_fields, is_users, package_of
from surefoot._script_state import can_be_sent
from surefoot._wrappers import layers

#: A layer's depth from the innermost, its class's name, and then attributes and keys.
Path = tuple[Any, ...]

_MAX_DEPTH = 6
#: A larger dictionary is one value.
_MAX_KEYS = 64
#: Random streams, the physical state and what only describes or draws an environment are no part of its task.
_IGNORED = frozenset(
    {"Generator", "RandomState", "Random", "MjData", "MujocoRenderer", "EnvSpec", "RunningMeanStd", "module"}
)
_DATA = (bool, int, float, str, bytes, list, tuple, set, frozenset, dict, np.ndarray, np.generic, enum.Enum)


class State(NamedTuple):
    value: Any
    #: `None` if it was not worth working out.
    checksum: int | None
    parts: dict[Any, "State"] | None = None


_ABSENT = State(None, -1)


def _is_mujoco(value: object) -> bool:
    return package_of(type(value).__module__) == "mujoco" and type(value).__name__ in ("MjModel", "MjOption")


def _parts(value: Any, package: str) -> Mapping[Any, Any] | None:
    if isinstance(value, dict):
        return value if len(value) <= _MAX_KEYS and all(type(key) in (str, int) for key in value) else None
    if _is_mujoco(value):
        found = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
        return {
            name: part for name, part in found.items() if isinstance(part, np.ndarray | int | float) or _is_mujoco(part)
        }
    if isinstance(value, type) and is_users(value.__module__):
        own = {
            name: part for kind in value.__mro__[::-1] if is_users(kind.__module__) for name, part in vars(kind).items()
        }
        return {name: part for name, part in own.items() if name[0] != "_" and not hasattr(part, "__get__")}
    is_relative = package != "gymnasium" and package_of(type(value).__module__) == package and not callable(value)
    if isinstance(value, gym.Env) or has_fields(value) or (is_relative and not isinstance(value, enum.Enum)):
        return getattr(value, "__dict__", None)
    return None


def capture(env: Any, is_thorough: bool = True) -> State:
    """The state of each layer. Unless `is_thorough`, other libraries' objects are not looked into."""
    stack = list(layers(env))[::-1]
    package, seen = package_of(type(stack[0]).__module__), {id(layer) for layer in stack}

    def whole(value: Any, parts: Mapping[Any, Any], depth: int) -> State:
        seen.add(id(value))
        states = {key: state(part, depth) for key, part in parts.items() if type(part).__name__ not in _IGNORED}
        sums = sorted((repr(key), part.checksum) for key, part in states.items())
        return State(value, checksum((type(value).__name__, sums)), states)

    def state(value: Any, depth: int) -> State:
        if id(value) in seen:
            return State(value, 0)
        if depth < _MAX_DEPTH and (parts := _parts(value, package)) is not None:
            return whole(value, parts, depth + 1)
        if isinstance(value, gym.Space) or (isinstance(value, types.MethodType) and id(value.__self__) in seen):
            return State(value, checksum(getattr(value, "__name__", None) or repr(value)))
        return State(value, checksum(value) if is_thorough or value is None or isinstance(value, _DATA) else None)

    states = {
        (depth, type(layer).__name__): whole(layer, {**vars(layer), "__class__": type(layer)}, 0)
        for depth, layer in enumerate(stack)
    }
    return State(env, checksum([part.checksum for part in states.values()]), states)


def differences(before: State, after: State, path: Path = ()) -> Iterator[tuple[Path, State, State]]:
    if before.checksum == after.checksum:
        return
    if before.value is not after.value or before.parts is None or after.parts is None:
        yield path, before, after
        return
    for key in after.parts | before.parts:
        step = (*path, key) if path else key
        yield from differences(before.parts.get(key, _ABSENT), after.parts.get(key, _ABSENT), step)


def _find(state: State, path: Path) -> State:
    for key in (path[:2], *path[2:]):
        state = (state.parts or {}).get(key, _ABSENT)
    return state


def _store(value: Any, layer: object, depth: int = 0) -> list[Any]:
    """`value` as it can stand in a file. A file never names a class or a function to import."""
    with contextlib.suppress(NotPlainError):
        return ["plain", encode(value)]
    if isinstance(value, enum.Enum):
        return ["member", value.name]
    if isinstance(value, types.MethodType) and value.__self__ is layer:
        return ["method", value.__name__]
    if (has_fields(value) or isinstance(value, gym.spaces.Box | gym.spaces.Discrete)) and depth < _MAX_DEPTH:
        fields = {name: _store(part, layer, depth + 1) for name, part in vars(value).items() if name != "_np_random"}
        return ["fields", type(value).__name__, fields]
    return ["object", type(value).__name__, checksum(value)]


def _load(stored: list[Any], current: Any, layer: object) -> Any:
    """The value that `stored` stands for, given the one that it replaces. Raises `LookupError` if it is lost."""
    match stored:
        case ["plain", data]:
            return Decoder()(data)
        case ["member", name] if isinstance(current, enum.Enum):
            return type(current)[name]
        case ["method", name] if isinstance(getattr(type(layer), name, None), types.FunctionType):
            return getattr(layer, name)
        case ["fields", kind, fields] if type(current).__name__ == kind and hasattr(current, "__dict__"):
            value = copy.copy(current)
            vars(value).update({name: _load(part, vars(value).get(name), layer) for name, part in fields.items()})
            return value
        case ["object", _, total] if checksum(current) == total:
            return current
    raise LookupError


def _copied(value: object) -> object:
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    return value


@dataclass
class Change:
    stored: list[Any]
    #: The value itself, for as long as the run is in memory, if `stored` alone may not give it back.
    kept: tuple[object, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Change, (self.stored, self.kept if can_be_sent(self.kept) else ())


Changes = dict[Path, Change]


def merge(changes: Changes, newer: Changes) -> None:
    for path, change in newer.items():
        for older in [older for older in changes if older[: len(path)] == path]:
            del changes[older]
        changes[path] = change


def describe(path: Path) -> str:
    return ".".join(map(str, path[1:]))


class Tracker:
    """Follows the changes to one environment, from the moment that it is made."""

    def __init__(self, env: Any, changes: Changes) -> None:
        self._env, self._layers = env, list(layers(env))[::-1]
        #: The changes that could not be made here.
        self.lost = [path for path in sorted(changes, key=len) if not self._apply(path, changes[path])]
        self.start = capture(env, is_thorough=False)
        self._since: dict[Path, int | None] = {}

    def _layer(self, path: Path) -> Any:
        depth, name = path[:2]
        named = [layer for layer in self._layers[depth : depth + 1] + self._layers if type(layer).__name__ == name]
        return named[0] if named and depth else self._layers[-1 if depth else 0]

    def _apply(self, path: Path, change: Change) -> bool:
        holder = layer = self._layer(path)
        try:
            for key in path[2:-1]:
                holder = _get(holder, key, layer)
            if change.stored == ["absent"]:
                (holder if isinstance(holder, dict) else vars(holder)).pop(path[-1], None)
            elif change.kept:
                _set(holder, path[-1], _copied(change.kept[0]))
            else:
                current = None
                with contextlib.suppress(LookupError):
                    current = _get(holder, path[-1], layer)
                _set(holder, path[-1], _load(change.stored, current, layer))
        except (LookupError, AttributeError, TypeError, ValueError):
            return False
        return True

    def changes_since(self, before: State, method: str | None) -> Changes:
        """What `method`, or else an assignment, has done to the task."""
        found = {}
        for path, old, new in differences(before, capture(self._env)):
            expected = self._since.get(path, _find(self.start, path).checksum)
            is_gymnasiums = type(self._layer(path)).__module__.startswith("gymnasium.")
            has_moved = old.checksum != expected or old is _ABSENT or is_gymnasiums
            if new.checksum == expected or (method and has_moved and self._is_episodes(path, method)):
                continue
            self._since[path] = new.checksum
            stored = ["absent"] if new is _ABSENT else _store(new.value, self._layer(path))
            found[path] = Change(stored, (_copied(new.value),) if stored[0] in ("member", "fields", "object") else ())
        return found

    def _is_episodes(self, path: Path, method: str) -> bool:
        """Whether something that the environment changes by itself is no choice of `method`."""
        names = set(path[2:])
        if method in ("reset", "step") or not names.isdisjoint(overwritten_by_reset(self._layer(path))):
            return True
        own = [attributes(type(layer), method, ("reset", "step")) for layer in self._layers]
        return any(own) and all(names.isdisjoint(uses) for uses in own) and self._plays(own)

    @staticmethod
    def _plays(uses: list[dict[str, list[bool]]]) -> bool:
        return any(name in found for found in uses for name in ("reset", "step"))


def _get(holder: Any, key: Any, layer: object) -> Any:
    """Only through state, so that a path from a file can lead nowhere else."""
    if key == "__class__" and holder is layer:
        return type(layer)
    return (_parts(holder, package_of(type(holder).__module__)) or getattr(holder, "__dict__", {}))[key]


def _set(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict):
        holder[key] = value
    elif isinstance(holder, type):
        setattr(next((kind for kind in holder.__mro__ if key in vars(kind)), holder), key, value)
    elif _is_mujoco(holder):
        setattr(holder, key, value)
    elif isinstance(view := vars(holder).get(key), np.ndarray) and _is_view_for(view, value):
        view[...] = value
    else:
        vars(holder)[key] = value


def _is_view_for(array: Any, value: object) -> bool:
    """Whether `array` shows a simulator's memory, which a new array would leave as it is."""
    is_foreign = not isinstance(array.base, np.ndarray | types.NoneType) and array.flags.writeable
    return is_foreign and isinstance(value, np.ndarray) and value.shape == array.shape


class Task:
    """The changes to every environment of a run. `revision` counts the resumes that brought other options."""

    def __init__(self, data: bytes = b"") -> None:
        self.revision = 0
        self.changes: dict[int, Changes] = {}
        try:
            content: Any = json.loads(data) if data else {"revision": 0, "changes": []}
            self.revision = int(content["revision"])
            for envs, path, stored in content["changes"]:
                for index in envs:
                    self.of(int(index))[(int(path[0]), str(path[1]), path[2], *path[3:])] = Change(list(stored))
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            raise OSError(f"the checkpoint's record of the changes to the environments is damaged: {error}") from None

    def of(self, index: int) -> Changes:
        return self.changes.setdefault(index, {})

    def forget(self, options: set[str]) -> None:
        """Lets new `options` win over the changes to the attributes of their names."""
        self.revision += 1
        for changes in self.changes.values():
            for path in [path for path in changes if str(path[2]).lstrip("_") in options]:
                del changes[path]

    def _entries(self) -> dict[str, list[int]]:
        entries: dict[str, list[int]] = {}
        for index in sorted(self.changes):
            for path, change in self.changes[index].items():
                entries.setdefault(json.dumps([path, change.stored]), []).append(index)
        return entries

    def differs_among(self, count: int) -> bool:
        return any(len(envs) != count for envs in self._entries().values())

    def to_bytes(self) -> bytes:
        changes = [[envs, *json.loads(entry)] for entry, envs in sorted(self._entries().items())]
        return json.dumps({"revision": self.revision, "changes": changes}).encode() if changes or self.revision else b""
