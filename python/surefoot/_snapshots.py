"""Snapshots of Gymnasium environments, wrappers included. The caller checks them by replay."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot._plain import Decoder, NotPlainError, encode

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


def _layers(env: gym.Env[Any, Any]) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _has_protocol(layer: object) -> bool:
    return all(callable(getattr(type(layer), name, None)) for name in ("snapshot", "restore"))


def _families(layer: object) -> list[str]:
    return [family for family in _KNOWN_FAMILIES for kind in type(layer).__mro__ if kind.__module__.startswith(family)]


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


def _take_layer(layer: Any) -> dict[str, Any]:
    if _has_protocol(layer):
        try:
            return {
                "own": encode(layer.snapshot()),
                "attributes": {"_np_random": encode(vars(layer).get("_np_random"))},
            }
        except NotPlainError as error:
            raise NoSnapshotError(f"in what {type(layer).__name__}.snapshot() returns, {error}") from None
    families = _families(layer)
    if not families and not isinstance(layer, gym.Wrapper):
        raise NoSnapshotError(f"{type(layer).__name__} has no methods snapshot(self) and restore(self, state)")
    state: dict[str, Any] = {"attributes": _attributes(layer)}
    if "gymnasium.envs.mujoco" in families:
        import mujoco

        everything = mujoco.mjtState.mjSTATE_INTEGRATION
        physics = np.empty(mujoco.mj_stateSize(layer.model, everything))
        mujoco.mj_getState(layer.model, layer.data, physics, everything)
        state["mujoco"] = encode([physics, *(getattr(layer.data, name) for name in _LAGGING)])
    return state


def take(env: gym.Env[Any, Any]) -> bytes:
    return json.dumps([_take_layer(layer) for layer in _layers(env)]).encode()


def restore(env: gym.Env[Any, Any], snapshot: bytes, seed: int | None) -> None:
    """Returns `env` to `snapshot`; with a `seed`, its random streams start anew."""
    decode = Decoder(seed)
    for layer, state in zip(_layers(env), json.loads(snapshot), strict=True):
        if "own" in state:
            layer.restore(decode(state["own"]))
        _set_attributes(layer, state["attributes"], decode)
        if "mujoco" in state:
            import mujoco

            physics, *lagging = decode(state["mujoco"])
            mujoco.mj_setState(layer.model, layer.data, physics, mujoco.mjtState.mjSTATE_INTEGRATION)
            for name, values in zip(_LAGGING, lagging, strict=True):
                getattr(layer.data, name)[:] = values
