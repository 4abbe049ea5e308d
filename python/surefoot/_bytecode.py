"""What a function reads and writes, judging by its bytecode, which exists even where there is no source file."""

import dis
import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import cast

_READS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_ASSIGNMENTS = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")


@dataclass
class Usage:
    #: Each global or enclosed name with the attributes that follow it, such as `("np", "random", "rand")`.
    chains: set[tuple[str, ...]] = field(default_factory=set)
    #: The global or enclosed names that are assigned to, or whose attributes or items are.
    written: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    #: Every attribute in order of appearance, and whether it is assigned to there.
    attributes: list[tuple[str, bool]] = field(default_factory=list)
    loops: bool = False


@functools.lru_cache(maxsize=4096)
def usage(code: CodeType) -> Usage:
    found = Usage()
    _read(code, set(code.co_freevars), found)
    return found


def _read(code: CodeType, enclosed: set[str], found: Usage) -> None:
    chain: tuple[str, ...] = ()
    # The target of an assignment begins at the same place in the source as the name that it is reached through.
    starts: dict[object, str] = {}
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        start = instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)
        if operation in (*_READS, "STORE_ATTR", "IMPORT_FROM"):
            found.attributes.append((name, operation == "STORE_ATTR"))
        if operation == "EXTENDED_ARG" or (chain and operation in _READS):
            chain += (name,) if operation in _READS else ()
            continue
        found.chains.update([chain] if chain else [])
        chain = ()
        is_outer = operation.endswith("_GLOBAL") or (operation.endswith("_DEREF") and name in enclosed)
        if is_outer and operation.startswith("LOAD"):
            chain, starts[start] = (name,), name
        elif is_outer:
            found.written.add(name)
        elif operation in _ASSIGNMENTS and start in starts:
            found.written.add(starts[start])
        elif operation == "IMPORT_NAME":
            found.imports.add(name)
        found.loops |= "JUMP_BACKWARD" in operation
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _read(constant, enclosed & set(constant.co_freevars), found)
        elif isinstance(constant, str):
            found.texts.add(constant)


def _definitions(kind: type, name: str) -> Iterator[Usage]:
    for base in kind.__mro__:
        method = vars(base).get(name)
        for function in (method.fget, method.fset) if isinstance(method, property) else [method]:
            if isinstance(function := getattr(function, "__wrapped__", function), FunctionType):
                yield usage(function.__code__)


def attributes(kind: type, method: str, skipping: tuple[str, ...] = ()) -> dict[str, list[bool]]:
    """For each attribute that `method` and the methods behind it use: whether each use in turn assigns to it."""
    uses: dict[str, list[bool]] = {}
    seen = {method, *skipping}

    def follow(name: str) -> None:
        for definition in _definitions(kind, name):
            for attribute, is_assigned in definition.attributes:
                uses.setdefault(attribute, []).append(is_assigned)
                if attribute not in seen:
                    seen.add(attribute)
                    follow(attribute)

    follow(method)
    return uses


@functools.lru_cache(maxsize=256)
def _assigned(kind: type) -> tuple[frozenset[str], frozenset[str]]:
    reset, step = attributes(kind, "reset"), attributes(kind, "step")
    first = frozenset(name for name, uses in reset.items() if uses[0])
    return first, frozenset(name for found in (reset, step) for name, uses in found.items() if any(uses))


def overwritten_by_reset(layer: object) -> frozenset[str]:
    """The attributes that `reset` assigns to before it reads them."""
    return _assigned(cast("Hashable", type(layer)))[0]


def assigned_in_episodes(layer: object) -> frozenset[str]:
    return _assigned(cast("Hashable", type(layer)))[1]


def has_loop(kind: type, method: str) -> bool:
    return any(found.loops for name in (method, *attributes(kind, method)) for found in _definitions(kind, name))
