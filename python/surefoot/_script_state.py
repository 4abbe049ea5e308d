"""Keeping a worker's view of the script the same as this process's: globals, class attributes, ids and arguments.

A worker imports modules afresh, so it is sent what they hold here. Later changes are sent as edits to the same objects.
"""

import contextlib
import io
import operator
import pickle
import pkgutil
import types
import warnings
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from surefoot._checksum import checksum
from surefoot._reach import Reach, has_fields, is_imported, read, write
from surefoot._streams import GLOBAL_FUNCTIONS

#: The objects that both sides have, by their `id` in the parent.
Known = Mapping[int, Any]
#: An object, its new entries or its whole new content, and the keys that it has lost.
Edit = tuple[Any, Any, list[Any]]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, known: Known) -> None:
        super().__init__(file)
        self._keys = {id(value): key for key, value in known.items()}

    def persistent_id(self, value: object) -> object:
        # A copy of `random.random` would come with a generator of its own.
        return self._keys.get(id(value)) or GLOBAL_FUNCTIONS.get(id(value))


class _Unpickler(pickle.Unpickler):
    known: Known

    def persistent_load(self, key: Any) -> Any:
        return self.known[key] if isinstance(key, int) else pkgutil.resolve_name(":".join(key))


def dumps(value: object, known: Known) -> bytes:
    file = io.BytesIO()
    try:
        _Pickler(file, known).dump(value)
    except Exception as error:
        raise ValueError(f"the environment cannot be sent to a worker ({error}): use workers=0") from error
    return file.getvalue()


def loads(data: bytes, known: Known) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.known = known
    return unpickler.load()


def can_be_sent(value: object) -> bool:
    with contextlib.suppress(ValueError):
        return bool(dumps(value, {}))
    return False


def _has_names(holder: object) -> bool:
    return isinstance(holder, types.ModuleType | type | types.FunctionType) or has_fields(holder)


def _content(holder: Any, names: set[str]) -> Any:
    if _has_names(holder):
        return read(holder, names)
    if isinstance(holder, dict):
        return dict(holder)
    return list(holder) if isinstance(holder, list | set | deque) else checksum(holder)


def _edit(holder: Any, old: Any, new: Any) -> Edit | None:
    """What turns the content `old` into `new`, if they differ."""
    if isinstance(new, dict):
        fresh = {key: value for key, value in new.items() if key not in old or old[key] is not value}
        lost = [key for key in old if key not in new]
        return (holder, fresh, lost) if fresh or lost else None
    is_same = len(old) == len(new) and all(map(operator.is_, old, new)) if isinstance(new, list) else old == new
    return None if is_same else (holder, new, [])


def _apply(holder: Any, content: Any, lost: list[Any]) -> None:
    if _has_names(holder):
        for name, value in content.items():
            write(holder, name, value)
        for name in lost:
            with contextlib.suppress(AttributeError):
                delattr(holder, name)
    elif isinstance(holder, dict):
        for key in lost:
            holder.pop(key, None)
        for key, value in content.items():
            holder[key] = value
    elif isinstance(holder, list | set | deque):
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(content)
    elif isinstance(holder, np.ndarray):
        holder[...] = loads(content, {})
    elif hasattr(holder, "__setstate__"):
        holder.__setstate__(loads(content, {}).__getstate__())
    else:
        vars(holder).update(vars(loads(content, {})))


class ScriptState:
    """The parent's side: what `roots` reach, as the workers last heard of it."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._roots = list(roots)
        self._scan()

    def _scan(self) -> None:
        self.reach = Reach(self._roots, can_be_sent)
        self.known = {key: holder for key, (holder, *_) in self.reach.holders.items()}
        self._contents = {key: self._content(key) for key in self.known}

    def _content(self, key: int) -> Any:
        content = _content(*self.reach.holders[key][:2])
        for holder, name in self.reach.left_out:
            if holder == key:
                content.pop(name, None)
        return content

    def _edits(self, keys: Iterable[int]) -> list[Edit]:
        return [edit for key in keys if (edit := _edit(self.known[key], self._contents[key], self._content(key)))]

    def has_changed(self) -> bool:
        """Whether anything of the user's has changed."""
        return bool(self._edits(key for key, (*_, is_own) in self.reach.holders.items() if is_own))

    def undo(self) -> None:
        """Puts variables and containers back as they were."""
        for key, old in self._contents.items():
            if not isinstance(old, int) and (edit := _edit(self.known[key], self._content(key), old)):
                _apply(*edit)

    def _imported(self, sent: Mapping[int, Any]) -> list[Edit]:
        """What importing would not give, unless it has been `sent`."""
        return [
            (holder, {name: value for name, value in self._contents[key].items() if name not in sent.get(key, ())}, [])
            for key, holder in self.known.items()
            if is_imported(holder)
        ]

    def pack(self, payload: object) -> bytes:
        """`payload`, and all that a new worker needs besides, for `ScriptCopy`."""
        others = []
        for name, spec in gym.registry.items():
            # An id that the environment does not name is sent if it can be, in case the name is computed.
            with contextlib.suppress(ValueError):
                others += [] if name in self.reach.ids else [dumps(spec, self.known)]
        named = [gym.registry[name] for name in self.reach.ids if name in gym.registry]
        return dumps((payload, self.known, self._imported({}), named, others), {})

    def update(self) -> bytes | None:
        """What has changed since the last call, for `ScriptCopy.update`."""
        if not (edits := self._edits(self.known)):
            return None
        known, sent = self.known, self._contents
        self._scan()
        edits = [
            (holder, dumps(holder, {}) if isinstance(content, int) else content, lost)
            for holder, content, lost in edits
            if id(holder) in self.known
        ]
        return dumps((self.known, edits + self._imported(sent)), {key: known[key] for key in known.keys() & self.known})


class ScriptCopy:
    """The worker's side."""

    def __init__(self, packed: bytes) -> None:
        self.payload, self.known, edits, specs, others = loads(packed, {})
        for edit in edits:
            _apply(*edit)
        for other in others:
            with contextlib.suppress(Exception):
                specs.append(loads(other, self.known))
        gym.registry.update({spec.id: spec for spec in specs})
        # A package that is imported later registers its ids again.
        warnings.filterwarnings("ignore", ".*Overriding environment")

    def update(self, data: bytes) -> None:
        self.known, edits = loads(data, self.known)
        for edit in edits:
            _apply(*edit)
