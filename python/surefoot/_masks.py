"""Action masks in the forms that environments give them, as the flat flags that Rust reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from surefoot._spaces import rebuild

#: A row of flags for each observation.
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class _Layout:
    """A part of an action space, such as `['arm'][0]`, and how many discrete actions it has."""

    path: str
    size: int
    #: By key in a `Dict`, and by place in a `Tuple`.
    parts: dict[str | int, "_Layout"] = field(default_factory=dict)
    has_keys: bool = False


def _layout(space: spaces.Space[Any], path: str) -> _Layout:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        parts: dict[str | int, _Layout] = {key: _layout(part, f"{path}[{key!r}]") for key, part in named}
        return _Layout(path, sum(part.size for part in parts.values()), parts, isinstance(space, spaces.Dict))
    if isinstance(space, spaces.Discrete):
        return _Layout(path, int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return _Layout(path, int(space.nvec.sum()))
    return _Layout(path, 2 * int(np.prod(space.shape)) if isinstance(space, spaces.MultiBinary) else 0)


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        return mask.dtype == object and mask.ndim > 0 and len(mask) > 0 and not np.isscalar(mask[0])
    return isinstance(mask, list | tuple) and len(mask) > 0 and not np.isscalar(mask[0])


class MaskReader:
    """Reads flags (allowed if positive) and additive masks (0 allows, and a negative number forbids).

    Zeros alone could be either. They are taken for the kind that the earlier masks were, if it `remembers`
    any, and otherwise for additive if they are floats.
    """

    def __init__(self, action_space: dict[str, Any], remembers: bool) -> None:
        self._layout, self._remembers = _layout(rebuild(action_space), ""), remembers
        self._is_additive: bool | None = None

    def read(self, mask: Any, rows: int | None) -> bytes:
        """A byte per discrete action, for one observation or for a batch of `rows`. Rust checks their number."""
        if not self._remembers:
            self._is_additive = None
        # This runs at every step, so the usual forms come first.
        if type(mask) is list and mask and isinstance(mask[0], (bool, np.bool_)):
            return np.array(mask, bool).tobytes()
        if type(mask) is not np.ndarray or mask.dtype.hasobject:
            return self._any(mask, self._layout, rows).tobytes()
        # Bytes of which none is negative are flags already.
        if mask.itemsize == 1 and (flags := mask.tobytes()).isascii():
            return flags
        return self._array(mask, self._layout).tobytes()

    def _any(self, mask: Any, layout: _Layout, rows: int | None) -> Flags:
        if mask is None or layout.size == 0:
            return np.ones((1 if rows is None else rows, layout.size), bool)
        if isinstance(mask, Mapping):
            return (
                self._by_key(mask, layout, rows) if layout.has_keys else self._by_place([*mask.values()], layout, rows)
            )
        if not _is_nested(mask):
            flags = self._array(mask, layout)
            return flags.reshape(rows, -1) if rows and flags.size % rows == 0 else flags.reshape(1, -1)
        if len(mask) == rows and not self._is_tuple_of_batches(mask, layout):
            return np.concatenate([self._whole(row, layout, None) for row in mask])
        return self._by_place(mask, layout, rows)

    @staticmethod
    def _is_tuple_of_batches(mask: Any, layout: _Layout) -> bool:
        """Whether a sequence with as many items as the batch has rows holds a batch of each part instead."""
        if not isinstance(mask, tuple) or layout.has_keys:
            return False
        arrays = [item for item in mask if isinstance(item, np.ndarray)]
        if layout.parts and any(isinstance(item, Mapping) for item in mask):
            return True
        is_batched = bool(arrays) and all(array.ndim > 1 and len(array) == len(mask) for array in arrays)
        return is_batched and (bool(layout.parts) or any(array.size != layout.size for array in arrays))

    def _whole(self, mask: Any, layout: _Layout, rows: int | None) -> Flags:
        """The same for a part that others follow, which a wrong size would shift."""
        flags, count = self._any(mask, layout, rows), 1 if rows is None else rows
        if flags.size != count * layout.size:
            wanted = layout.size if rows is None else f"{rows} × {layout.size}"
            raise ValueError(f"the action mask{layout.path} has {flags.size} entries for {wanted} discrete actions")
        return flags.reshape(count, layout.size)

    def _by_key(self, mask: Mapping[Any, Any], layout: _Layout, rows: int | None) -> Flags:
        for key in mask.keys() - layout.parts.keys():
            raise ValueError(
                f"the action mask{layout.path} has the key {key!r}, and the actions have {[*layout.parts]}"
            )
        return np.hstack([self._whole(mask.get(key), part, rows) for key, part in layout.parts.items()])

    def _by_place(self, masks: Sequence[Any], layout: _Layout, rows: int | None) -> Flags:
        for parts in ([*layout.parts.values()], [part for part in layout.parts.values() if part.size]):
            if len(parts) == len(masks) > 0:
                return np.hstack([self._whole(mask, part, rows) for mask, part in zip(masks, parts, strict=True)])
        # Such as an array for each element of a `MultiDiscrete`.
        unnamed = _Layout(layout.path, layout.size)
        pieces = [self._any(mask, unnamed, rows) for mask in masks if mask is not None]
        if len({len(piece) for piece in pieces}) != 1:
            raise ValueError(f"the action mask{layout.path} is neither one for each observation nor like the actions")
        return np.hstack(pieces)

    def _array(self, mask: Any, layout: _Layout) -> Flags:
        values = np.asarray(mask.tolist() if isinstance(mask, np.ndarray) and mask.dtype == object else mask)
        kind = values.dtype.kind
        if kind not in "biuf":
            raise ValueError(f"the action mask{layout.path} is not an array of flags or numbers: {mask!r:.80}")
        if kind == "b" or values.size == 0:
            return values.astype(bool, copy=False)
        # Counting is several times quicker than `min`, `max` and `any` on short arrays.
        positive = values > 0
        positives, nonzeros = np.count_nonzero(positive), np.count_nonzero(values)
        if nonzeros > positives and nonzeros != positives + np.count_nonzero(values < 0):
            raise ValueError(f"the action mask{layout.path} holds NaN, which is what 0 * inf gives")
        if nonzeros:
            self._is_additive = not positives
        is_additive = kind == "f" if self._is_additive is None else self._is_additive
        return values == 0 if is_additive else positive
