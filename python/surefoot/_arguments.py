"""Checking and converting what users pass."""

import math
import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np


def whole(name: str, value: object, least: int = 0) -> int:
    """`value` as an integer; `1e6` is as good as `1_000_000`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= float(value) < 2**63 or value % 1:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(math.floor(value))  # noqa: RUF046 (a NumPy number may floor to its own type)


def plain(name: str, value: object) -> Any:
    """The value of a setting in the form that Rust checks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        return 1e300 if value > 0 else -1e300
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if name == "device" and type(value).__module__ == "torch":
        return str(value)
    if isinstance(value, Sequence):
        return [plain(name, item) for item in value]
    hint = ": for a schedule, set lr_schedule" if name == "learning_rate" and callable(value) else ""
    raise TypeError(f"{name} cannot be a {type(value).__name__}{hint}")
