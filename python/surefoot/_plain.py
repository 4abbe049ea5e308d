"""Plain data as JSON. Unlike unpickling, decoding it can run no code."""

import base64
from collections import OrderedDict, deque
from pathlib import Path
from typing import Any

import numpy as np

_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
}


class NotPlainError(TypeError):
    pass


def encode(value: Any) -> Any:
    """Numbers, text, paths, NumPy arrays and generators, and containers of these, in a form that `json` keeps."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufSU":
        shape = value.shape if isinstance(value, np.ndarray) else None
        return ["array", value.dtype.str, shape, base64.b64encode(value.tobytes()).decode()]
    if kind is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if kind in (list, tuple, set, frozenset):
        return [kind.__name__, [encode(item) for item in value]]
    if kind is deque:
        return ["deque", [encode(item) for item in value], value.maxlen]
    if isinstance(value, Path):
        return ["path", str(value)]
    if kind is range:
        return ["range", value.start, value.stop, value.step]
    if kind in (dict, OrderedDict):
        return [kind.__name__, [[encode(key), encode(item)] for key, item in value.items()]]
    if kind is np.random.Generator and type(value.bit_generator) in _BIT_GENERATORS.values():
        return ["generator", encode(value.bit_generator.state)]
    raise NotPlainError(f"a {kind.__name__} is not plain data")


class Decoder:
    """The inverse of `encode`. With a `seed`, every generator starts a new stream that follows from it."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed, self._generators = seed, 0

    def __call__(self, data: Any) -> Any:
        match data:
            case ["array", dtype, shape, text]:
                array = np.frombuffer(base64.b64decode(text), dtype)
                return array[0] if shape is None else array.reshape(shape).copy()
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["list" | "tuple" | "set" | "frozenset" as kind, items]:
                return {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}[kind](map(self, items))
            case ["path", text]:
                return Path(text)
            case ["range", start, stop, step]:
                return range(start, stop, step)
            case ["OrderedDict", pairs]:
                return OrderedDict(self(["dict", pairs]))
            case ["deque", items, length]:
                return deque(map(self, items), length)
            case ["dict", pairs]:
                return {self(key): self(item) for key, item in pairs}
            case ["generator", encoded]:
                state = self(encoded)
                self._generators += 1
                bits = _BIT_GENERATORS[state["bit_generator"]]([self._seed or 0, self._generators])
                if self._seed is None:
                    bits.state = state
                return np.random.Generator(bits)
            case _:
                return data
