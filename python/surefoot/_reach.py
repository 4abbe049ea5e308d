"""What an environment's code can reach outside its own instance: globals, class attributes and captured objects."""

import argparse
import enum
import functools
import logging
import numbers
import os
import random
import re
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from surefoot._bytecode import usage
from surefoot._streams import GLOBAL_FUNCTIONS, NUMPY, PYTHON

_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic)
_CONSTANTS = (
    *(*_SCALARS, numbers.Number, enum.Enum, range, slice, re.Pattern, os.PathLike),
    *(np.dtype, np.memmap, gym.Space, logging.Logger),
)
_CONTAINERS = (dict, list, set, deque)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop", "popitem", "popleft"}
    | {"remove", "reverse", "setdefault", "sort", "update"}
)
#: The items of a larger container are data, and are not searched for further objects.
_MAX_ITEMS = 1000
#: Installed packages that only compute, and parts of the standard library that can talk to a simulator.
_COMPUTING = frozenset({"gymnasium", "jax", "matplotlib", "mujoco", "numba", "numpy", "pandas", "scipy", "torch"})
_TALKING = frozenset(
    {"asyncio", "ctypes", "http", "mmap", "multiprocessing", "socket", "subprocess", "urllib", "xmlrpc"}
)
_STDLIB = sysconfig.get_path("stdlib")
_DEFAULTS = ("__defaults__", "__kwdefaults__")


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_users(module: str | None) -> bool:
    """Whether `module` is the user's own, as opposed to an installed one."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if module == "__main__" or not file:
        return module == "__main__" or (module is not None and module not in sys.modules)
    is_installed = "-packages" in file or file.startswith(_STDLIB)
    return not is_installed and package_of(module) != "surefoot"


def is_imported(value: object) -> bool:
    """Whether another process gets `value` by importing it, and so without what this one has done to it."""
    if isinstance(value, types.ModuleType):
        return value.__name__ != "__main__"
    if not isinstance(value, type | types.FunctionType) or value.__module__ == "__main__":
        return False
    found: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def has_fields(value: object) -> bool:
    """Whether `value` is an object whose whole state is in its attributes."""
    is_simple = isinstance(value, types.SimpleNamespace | argparse.Namespace) or is_users(type(value).__module__)
    return is_simple and hasattr(value, "__dict__") and not isinstance(value, (type, enum.Enum, *_CONTAINERS))


def _is_data(value: Any) -> bool:
    if type(value) in (dict, list, tuple, set, frozenset):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, (*_SCALARS, np.ndarray, gym.Space))


def _is_inert(value: object) -> bool:
    """Whether `value` is a sentinel, a compiled function, an annotation or a policy, none of which change."""
    is_function = callable(value) and hasattr(value, "__name__")
    return type(value) is object or is_function or package_of(type(value).__module__) in ("typing", "types", "surefoot")


def _variables(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def read(holder: Any, names: set[str]) -> dict[Any, Any]:
    """What a module, class, function or object with fields holds. For a module or function, only under `names`."""
    if isinstance(holder, types.FunctionType):
        known = _variables(holder) | {name: getattr(holder, name) for name in _DEFAULTS}
        return {name: found[name] for name in names for found in (holder.__globals__, known) if name in found}
    if not isinstance(holder, types.ModuleType | type):
        return dict(vars(holder))
    if isinstance(holder, type):
        entries = {
            name: value
            for name, value in vars(holder).items()
            if isinstance(value, types.FunctionType)
            or not (name.startswith(("__", "_abc_")) or hasattr(value, "__get__"))
        }
    else:
        entries = {name: vars(holder)[name] for name in names if name in vars(holder)}
    if is_users(holder.__module__ if isinstance(holder, type) else holder.__name__):
        return entries
    # A library's objects may be compared by identity, so a copy could not stand in for them.
    return {name: value for name, value in entries.items() if isinstance(value, types.FunctionType) or _is_data(value)}


def write(holder: Any, name: str, value: object) -> None:
    """The counterpart of `read`."""
    if isinstance(holder, type) or (isinstance(holder, types.FunctionType) and name in _DEFAULTS):
        setattr(holder, name, value)
    elif not isinstance(holder, types.FunctionType):
        vars(holder)[name] = value
    elif name in holder.__code__.co_freevars:
        (holder.__closure__ or ())[holder.__code__.co_freevars.index(name)].cell_contents = value
    else:
        holder.__globals__[name] = value


class Reach:
    """Follows the names in the user's code, and in the packages that define the environment's classes.

    It starts at `roots`. What an imported module or class holds is followed only if `admits` says so.
    """

    def __init__(self, roots: Iterable[object], admits: Callable[[object], bool] = lambda _: True) -> None:
        #: Everything that can change, by `id`, with the names that matter in it, and whether it is the user's.
        self.holders: dict[int, tuple[Any, set[str], bool]] = {}
        #: The entries of imported modules and classes that `admits` has turned down.
        self.left_out: set[tuple[int, str]] = set()
        #: The global random streams that the code names.
        self.streams: set[str] = set()
        #: The Gymnasium ids and the other packages' modules that it names.
        self.ids: set[str] = set()
        self.libraries: set[str] = set()
        #: Environments and the user's other objects, any of which may be a simulator.
        self.objects: list[Any] = []
        #: Whether the user's code changes something that every copy in a process sees.
        self.writes = False
        #: Whether copies may draw from one random generator.
        self.shares_random = False
        #: Whether the code can reach a simulator outside Python, or keeps a library's state in its globals.
        self.talks = False
        self._has_state = False
        self._admits, roots = admits, list(roots)
        self._packages = {
            package_of(base.__module__) for kind in roots if isinstance(kind, type) for base in kind.__mro__
        }
        self._seen: dict[int, object] = {}
        self._queue = deque((root, True) for root in roots)
        while self._queue:
            value, is_own = self._queue.popleft()
            if not isinstance(value, _CONSTANTS) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, is_own)
            elif isinstance(value, str):
                self._visit_id(value)

    @property
    def may_share(self) -> bool:
        """Whether one copy of the environment could affect another."""
        return self.writes or self.talks or self._has_state or bool(self.objects)

    def _follows(self, module: str | None) -> bool:
        if package_of(module) == "gymnasium":
            return str(module).startswith("gymnasium.envs.") and module != "gymnasium.envs.registration"
        is_library = package_of(module) in sys.stdlib_module_names or package_of(module) == "surefoot"
        return is_users(module) or (package_of(module) in self._packages and not is_library)

    def _add(self, values: Iterable[object], is_own: bool) -> None:
        self._queue.extend((value, is_own) for value in values)

    def _hold(self, holder: object, is_own: bool, names: Iterable[str] = ()) -> None:
        self.holders.setdefault(id(holder), (holder, set(), is_own))[1].update(names)

    def _add_entry(self, holder: object, name: str, value: object, is_own: bool) -> None:
        if not (is_own or _is_data(value) or callable(value)):
            return
        if is_imported(holder) and not (isinstance(value, _SCALARS) or is_imported(value) or self._admits(value)):
            self.left_out.add((id(holder), name))
        else:
            self._add([value], is_own and name != "metadata")

    def _visit_id(self, text: str) -> None:
        if spec := gym.registry.get(text.rpartition(":")[2]):
            self._add([spec], True)

    def _visit(self, value: Any, is_own: bool) -> None:
        if stream := GLOBAL_FUNCTIONS.get(id(value)):
            self.streams.add(stream[0])
        elif isinstance(value, types.ModuleType):
            self.streams.update({value.__name__} & {NUMPY, PYTHON})
            if is_users(value.__name__):
                for name in [name for name in vars(value) if not name.startswith("__")]:
                    self._resolve(value, (name,), True)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, functools.partial):
            self._add([value.func, *value.args, *value.keywords.values()], is_own)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            if not isinstance(value.__self__, types.ModuleType):
                self.writes |= is_own and isinstance(value.__self__, _CONTAINERS)
                self._add([value.__self__, getattr(value, "__func__", None)], is_own)
        elif isinstance(value, EnvSpec):
            self.ids.add(value.id)
            module, _, name = value.entry_point.partition(":") if isinstance(value.entry_point, str) else ("", "", "")
            self._add([getattr(sys.modules.get(module), name, value.entry_point), *value.kwargs.values()], True)
        elif isinstance(value, tuple | frozenset):
            self._add(value if len(value) <= _MAX_ITEMS else (), is_own)
        elif isinstance(value, (*_CONTAINERS, np.ndarray)):
            self._hold(value, is_own)
            # An empty list is waiting to be a log.
            self._has_state |= is_own and (isinstance(value, dict | np.ndarray) or len(value) > 0)
            if not isinstance(value, np.ndarray) and len(value) <= _MAX_ITEMS:
                self._add(value.values() if isinstance(value, dict) else value, is_own)
        elif hasattr(value, "__wrapped__"):
            self._add([value.__wrapped__], is_own)
        elif is_own:
            self._visit_object(value)

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, _GENERATORS):
            self.writes = self.shares_random = True
        elif isinstance(value, gym.Env):
            self.objects.append(value)
            self.writes = True
        elif has_fields(value):
            self.objects.append(value)
            self._hold(value, True)
            self._add([type(value), *vars(value).values()], True)
        elif isinstance(value, Iterator):
            self.writes = True
        elif not _is_inert(value):
            self._hold(value, True)
            self._has_state = True

    def _visit_class(self, kind: type) -> None:
        if not self._follows(kind.__module__) or issubclass(kind, enum.Enum | tuple):
            return
        is_own = is_users(kind.__module__)
        self._hold(kind, is_own)
        self._add(kind.__bases__, is_own)
        for name, value in read(kind, set()).items():
            self._add_entry(kind, name, value, is_own)
        for value in vars(kind).values():
            if hasattr(type(value), "__get__"):
                parts = ("fget", "fset", "func", "__func__", "__wrapped__")
                self._add((getattr(value, part, None) for part in parts), is_own)

    def _visit_function(self, function: types.FunctionType) -> None:
        self._add([vars(function).get("__wrapped__")], False)
        module = function.__globals__.get("__name__")
        if not self._follows(module):
            return
        is_own, found, variables = is_users(module), usage(function.__code__), _variables(function)
        # A function that is not imported travels with its own copy of the globals that it names.
        home = sys.modules.get(str(module), function) if is_imported(function) or not is_own else function
        self._hold(function, is_own)
        for root, *rest in found.chains:
            self._resolve(function if root in variables else home, (root, *rest), is_own)
        for name in _DEFAULTS if is_own else ():
            defaults = getattr(function, name) or ()
            values = defaults.values() if isinstance(defaults, dict) else defaults
            self._add(values, True)
            if any(isinstance(value, (*_CONTAINERS, np.ndarray)) or has_fields(value) for value in values):
                self._hold(function, True, [name])
        names = {name for name, _ in found.attributes}
        for imported in found.imports:
            self._note_library(imported, module)
            self.streams.update({imported} & {NUMPY, PYTHON})
            if self._follows(imported) and imported in sys.modules:
                for name in names & vars(sys.modules[imported]).keys():
                    self._resolve(sys.modules[imported], (name,), is_own)
            elif imported == "numpy" and "random" in names:
                self.streams.add(NUMPY)
        for name in found.written:
            target = variables.get(name, function.__globals__.get(name))
            is_builtin = name != "type" and hasattr(sys.modules["builtins"], name) and target is None
            if not (is_builtin or (isinstance(target, types.ModuleType) and not self._follows(target.__name__))):
                self.writes |= is_own
                self.talks |= not is_own and package_of(module) != "gymnasium"
        # SciPy's distributions draw from NumPy's global stream, and a class's spaces have one generator for all.
        self.streams.update([NUMPY] if "rvs" in names else [])
        self.shares_random |= is_own and "sample" in names
        for text in found.texts:
            self._visit_id(text)

    def _resolve(self, holder: Any, chain: tuple[str, ...], is_own: bool) -> None:
        """Follows `chain` from a module or a function, through any modules on the way."""
        name, rest = chain[0], chain[1:]
        is_module = isinstance(holder, types.ModuleType)
        module = holder.__name__ if is_module else holder.__globals__.get("__name__")
        value = vars(holder).get(name) if is_module else read(holder, {name}).get(name)
        is_followed = self._follows(module)
        if is_followed:
            is_own = is_users(module)
            if is_module or not is_imported(holder):
                self._hold(holder, is_own, [name])
            origin = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
            self._note_library(origin, module)
        if isinstance(value, types.ModuleType) and rest:
            self._resolve(value, rest, is_own)
        elif id(value) in GLOBAL_FUNCTIONS or isinstance(value, types.ModuleType):
            self._add([value], is_own)
        elif is_followed:
            self.writes |= is_own and isinstance(value, (*_CONTAINERS, np.ndarray)) and not _MUTATORS.isdisjoint(rest)
            self._add_entry(holder, name, value, is_own)

    def _note_library(self, library: object, user: str | None) -> None:
        if isinstance(library, str) and not self._follows(library) and package_of(user) != "gymnasium":
            package = package_of(library)
            self.libraries.add(library)
            is_known = package in _COMPUTING or package in sys.stdlib_module_names or package == "surefoot"
            self.talks |= package in _TALKING or not is_known
            self.streams.update([NUMPY, PYTHON] if package == "networkx" else [])
