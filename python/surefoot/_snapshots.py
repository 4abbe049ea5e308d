"""Snapshots of Gymnasium environments, wrappers included. The caller checks them by replay."""

import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot._bytecode import assigned_in_episodes
from surefoot._plain import Decoder, NotPlainError, encode
from surefoot._wrappers import layers

#: Families whose whole state is in plain attributes, and for MuJoCo in its data.
_KNOWN_FAMILIES = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.mujoco")
#: Attributes that never change, and would make every snapshot slow.
_FIXED = frozenset(
    {
        "P",
        "desc",
        "initial_state_distrib",
        "locs",
        "metadata",
        "_metadata",
        "_saved_kwargs",
        "_ezpickle_args",
        "_ezpickle_kwargs",
        "observation_structure",
    }
)
#: Positions that lag the state by one substep, and that rewards such as Ant's and Humanoid's read before stepping.
_LAGGING = ("xpos", "xipos", "site_xpos", "subtree_com")


class NoSnapshotError(Exception):
    pass


def _has_protocol(layer: object) -> bool:
    return all(callable(getattr(type(layer), name, None)) for name in ("snapshot", "restore"))


def _families(layer: object) -> list[str]:
    return [family for family in _KNOWN_FAMILIES for kind in type(layer).__mro__ if kind.__module__.startswith(family)]


def _has_plain_state(layer: object) -> bool:
    return isinstance(layer, gym.Wrapper) or (isinstance(layer, gym.Env) and bool(_families(layer)))


def _is_helper(value: object) -> bool:
    """Whether a wrapper keeps part of its state in `value`, as it does in running statistics."""
    return type(value).__module__ == "gymnasium.wrappers.utils"


def _attributes(owner: object) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(owner).items():
        if name not in _FIXED:
            # What is left out here, and matters, makes the replay differ.
            with contextlib.suppress(NotPlainError):
                attributes[name] = _attributes(value) if _is_helper(value) else encode(value)
    return attributes


def _is_container_of(value: object, data: object) -> bool:
    with contextlib.suppress(NotPlainError):
        if isinstance(value, list | dict | set | np.ndarray):
            text = json.dumps(data)
            return '["generator"' not in text and json.dumps(encode(value)) == text
    return False


def _set_attributes(owner: object, attributes: dict[str, Any], decode: Decoder) -> None:
    for name, data in attributes.items():
        current = vars(owner).get(name)
        if _is_helper(current):
            _set_attributes(current, data, decode)
        elif isinstance(value := decode(data), np.random.Generator) and isinstance(current, np.random.Generator):
            # In place, because others may hold the same generator.
            current.bit_generator.state = value.bit_generator.state
        elif not callable(getattr(owner, name, None)):
            vars(owner)[name] = value


def constants(env: gym.Env[Any, Any]) -> list[dict[str, Any]]:
    """Each layer's attributes that neither `reset` nor `step` assigns to, as they are now.

    A snapshot leaves out those that have stayed so, and thereby keeps no option of the constructor.
    """
    return [
        {name: data for name, data in _attributes(layer).items() if name not in assigned_in_episodes(layer)}
        if _has_plain_state(layer) and not _has_protocol(layer)
        else {}
        for layer in layers(env)
    ]


def _take_layer(layer: Any, start: dict[str, Any]) -> dict[str, Any]:
    if _has_protocol(layer):
        try:
            return {
                "own": encode(layer.snapshot()),
                "attributes": {"_np_random": encode(vars(layer).get("_np_random"))},
            }
        except NotPlainError as error:
            raise NoSnapshotError(f"in what {type(layer).__name__}.snapshot() returns, {error}") from None
    families = _families(layer)
    if not _has_plain_state(layer):
        raise NoSnapshotError(f"{type(layer).__name__} has no methods snapshot(self) and restore(self, state)")
    moved = {name: data for name, data in _attributes(layer).items() if name not in start or start[name] != data}
    state: dict[str, Any] = {"attributes": moved}
    if "gymnasium.envs.mujoco" in families:
        import mujoco

        everything = mujoco.mjtState.mjSTATE_INTEGRATION
        physics = np.empty(mujoco.mj_stateSize(layer.model, everything))
        mujoco.mj_getState(layer.model, layer.data, physics, everything)
        state["mujoco"] = encode([physics, *(getattr(layer.data, name) for name in _LAGGING)])
    return state


def take(env: gym.Env[Any, Any], start: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
    """The state of each layer, as `json` can write it. `start` is what `constants` gave."""
    return [
        _take_layer(layer, start[depth] if start else {}) | {"kind": type(layer).__name__}
        for depth, layer in enumerate(layers(env))
    ]


def _paired(stack: list[Any], snapshot: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The depth of each layer that `snapshot` has a state for. A resume may add or remove wrappers."""
    if "kind" not in snapshot[0]:
        yield from zip(range(len(stack)), snapshot, strict=True)
        return
    *wrappers, base = snapshot
    for depth, layer in enumerate(stack[:-1]):
        kinds = [state["kind"] for state in wrappers]
        if type(layer).__name__ in kinds:
            yield depth, wrappers.pop(kinds.index(type(layer).__name__))
    yield len(stack) - 1, base


def restore(
    env: gym.Env[Any, Any],
    snapshot: list[dict[str, Any]],
    seed: int | None = None,
    start: Sequence[dict[str, Any]] = (),
    new_options: Collection[str] = (),
) -> None:
    """Returns `env` to `snapshot`; with a `seed`, its random streams start anew."""
    decode = Decoder(seed)
    stack = list(layers(env))
    for depth, state in _paired(stack, snapshot):
        layer = stack[depth]
        if "own" in state:
            layer.restore(decode(state["own"]))
        fixed = start[depth] if start else {}
        kept = {name: data for name, data in fixed.items() if name.lstrip("_") in new_options}
        wanted = fixed | state["attributes"] | kept
        # A list or a dictionary that is right already stays the same object, since the user may hold it too.
        right = [name for name in fixed if _is_container_of(vars(layer).get(name), wanted[name])]
        _set_attributes(layer, {name: data for name, data in wanted.items() if name not in right}, decode)
        if "mujoco" in state:
            import mujoco

            physics, *lagging = decode(state["mujoco"])
            mujoco.mj_setState(layer.model, layer.data, physics, mujoco.mjtState.mjSTATE_INTEGRATION)
            for name, values in zip(_LAGGING, lagging, strict=True):
                getattr(layer.data, name)[:] = values
