"""Environment objects that the user keeps, and so may score in or step while an agent trains in them."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot import _snapshots
from surefoot._bytecode import overwritten_by_reset
from surefoot._checksum import checksum
from surefoot._sb3.vec_env import VecEnvAdapter
from surefoot._wrappers import layers

_BORROWED: "weakref.WeakSet[BorrowedEnv]" = weakref.WeakSet()


def members(env: Any) -> list[Any]:
    """The environments inside a vector environment, if they are in this process."""
    base = list(layers(env))[-1]
    if isinstance(base, VecEnvAdapter):
        return base.members()
    return list(base.envs) if isinstance(base, gym.vector.SyncVectorEnv) else []


def _cores(env: Any) -> set[int]:
    cores = [list(layers(part))[-1] for part in (env, *members(env))]
    return {id(core.innermost if isinstance(core, VecEnvAdapter) else core) for core in cores}


def _episode_state(env: Any) -> dict[object, int]:
    return {
        (id(layer), name): checksum(value)
        for part in (env, *members(env))
        for layer in layers(part)
        for name, value in vars(layer).items()
        if name in overwritten_by_reset(layer)
        or (isinstance(layer, gym.vector.VectorEnv) and isinstance(value, np.ndarray))
    }


class BorrowedEnv:
    """Tells whether something other than training has played in `env` since training last did."""

    def __init__(self, env: Any, simulators: list[Any]) -> None:
        self.env, self.simulators = env, simulators
        self._left: dict[object, int] = {}
        #: What training has been seen to change. Anything else that changes is a setting.
        self._moving: set[object] = set()
        self.is_spoiled = False
        _BORROWED.add(self)

    @contextlib.contextmanager
    def training(self, start_over: Callable[[], object]) -> Iterator[None]:
        before = _episode_state(self.env)
        if self._has_been_played(before):
            start_over()
        self.is_spoiled = False
        try:
            yield
        finally:
            self._left = _episode_state(self.env)
            self._moving.update(key for key, total in self._left.items() if before.get(key) != total)

    @contextlib.contextmanager
    def excusing(self) -> Iterator[None]:
        """What the user changes through the agent is meant for the episodes under way."""
        self.is_spoiled = self._has_been_played(_episode_state(self.env))
        try:
            yield
        finally:
            self._left = _episode_state(self.env)

    def _has_been_played(self, state: dict[object, int]) -> bool:
        if isinstance(self.env, VecEnvAdapter) and self.env.was_stepped_elsewhere():
            return True
        return self.is_spoiled or any(state.get(key) != self._left.get(key) for key in self._moving)

    def end(self) -> None:
        _BORROWED.discard(self)


def is_in_training(env: Any) -> bool:
    return any(_cores(env) & _cores(borrowed.env) for borrowed in list(_BORROWED))


def protect_training(envs: list[Any], simulators: list[Any], forever: bool = False) -> Callable[[], None]:
    """To be called before scoring in `envs`, and its result afterwards. Another agent plays in them `forever`.

    An agent that trains in one of them, or in their `simulators`, goes on from a snapshot or with new episodes.
    """
    ends = contextlib.ExitStack()
    for borrowed in list(_BORROWED):
        if any(_cores(env) & _cores(borrowed.env) for env in envs):
            with contextlib.suppress(_snapshots.NoSnapshotError):
                if not forever:
                    ends.callback(_snapshots.restore, borrowed.env, _snapshots.take(borrowed.env))
                    continue
            borrowed.is_spoiled = True
        elif {*map(id, simulators)} & {*map(id, borrowed.simulators)}:
            borrowed.is_spoiled = True
    return ends.close
