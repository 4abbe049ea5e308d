"""Gymnasium's spaces as the plain data that Rust reads, and back."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

#: The limits of `Space` in Rust.
_MAX_DEPTH, _MAX_ELEMENTS = 16, 1 << 21
_LISTED_BOUNDS = 16


def describe_both(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> dict[str, Any]:
    both = {"observation_space": observations, "action_space": actions}
    for name, space in both.items():
        _count_elements(space, name, 0, {})
    return {name: _describe(space, name) for name, space in both.items()} | {"max_episode_steps": None}


def _count_elements(space: spaces.Space[Any], path: str, depth: int, known: dict[tuple[int, int], int]) -> int:
    """Refuses a space that is past the limits, from its shapes alone. One object may be many of its parts."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"{path} nests more than {_MAX_DEPTH} deep")
    if (id(space), depth) in known:
        return known[id(space), depth]
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        count = sum(_count_elements(part, f"{path}[{key!r}]", depth + 1, known) for key, part in parts)
    else:
        count = math.prod(map(int, getattr(space, "shape", None) or ()))
    if count > _MAX_ELEMENTS:
        raise ValueError(f"{path} has {count} elements, and a space can have at most {_MAX_ELEMENTS}")
    known[id(space), depth] = count
    return count


def _describe(space: spaces.Space[Any], path: str) -> dict[str, Any]:
    if isinstance(space, spaces.Tuple):
        return {"tuple": [_describe(part, f"{path}[{index}]") for index, part in enumerate(space)]}
    if isinstance(space, spaces.Dict):
        if not all(isinstance(key, str) for key in space):
            raise ValueError(f"the keys of {path} must be strings")
        return {"dict": [(key, _describe(part, f"{path}[{key!r}]")) for key, part in space.items()]}
    if isinstance(space, spaces.Discrete):
        return {"discrete": {"n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}}
    if isinstance(space, spaces.MultiBinary):
        return {"multi_binary": {"shape": list(space.shape)}}
    if isinstance(space, spaces.MultiDiscrete):
        counts = {"nvec": space.nvec.ravel().tolist(), "start": space.start.ravel().tolist()}
        return {"multi_discrete": {"shape": list(space.shape), "dtype": str(space.dtype), **counts}}
    if isinstance(space, spaces.Box):
        low, high = _texts(space.low), _texts(space.high)
        return {"box": {"shape": list(space.shape), "low": low, "high": high, "dtype": str(space.dtype)}}
    raise ValueError(
        f"{path} is a {type(space).__name__} space, which is not supported: "
        "use Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of them"
    )


def _texts(bounds: NDArray[Any]) -> list[str]:
    flat = bounds.astype(np.float64).ravel()
    # An image has thousands of equal bounds, and one stands for all.
    return list(map(repr, (flat[:1] if len(flat) > _LISTED_BOUNDS and (flat == flat[0]).all() else flat).tolist()))


def rebuild(description: dict[str, Any]) -> spaces.Space[Any]:
    ((kind, fields),) = description.items()
    match kind:
        case "tuple":
            return spaces.Tuple([rebuild(part) for part in fields])
        case "dict":
            return spaces.Dict([(key, rebuild(part)) for key, part in fields])
        case "discrete":
            return spaces.Discrete(fields["n"], start=fields["start"], dtype=fields["dtype"])
        case "multi_binary":
            shape = fields["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "multi_discrete":
            nvec, start = (np.reshape(fields[key], fields["shape"]) for key in ("nvec", "start"))
            return spaces.MultiDiscrete(nvec, dtype=fields["dtype"], start=start)
        case _:
            low, high = (
                np.resize(_bounds(fields[key], np.dtype(fields["dtype"])), fields["shape"]) for key in ("low", "high")
            )
            return spaces.Box(low, high, dtype=fields["dtype"])


def _bounds(texts: list[str], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iu":
        # The largest 64-bit integers round upwards as floats.
        return np.array([min(int(float(text)), np.iinfo(dtype).max) for text in texts], dtype)
    return np.array([float(text) for text in texts]).astype(dtype)


def as_doubles(value: object, path: str) -> NDArray[np.float64]:
    if value is None:
        raise ValueError(f"the value{path} is None, which only the observation of a step that terminates may be")
    try:
        return np.array(value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"the value{path} is not an array of numbers: {error}") from None
