"""The wrappers that Surefoot has to know about: time limits and normalisers."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from surefoot import _native
from surefoot._bytecode import has_loop

#: The entry of an episode's last `info` that Rust takes for its return.
RAW_RETURN = _native.Source.RAW_RETURN


def layers(env: Any) -> Iterator[Any]:
    """The wrappers of an environment or a vector environment, outermost first, and then what they wrap."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env
    yield env


def _is(layer: object, name: str) -> bool:
    """By name, since the single and the vector wrapper are unrelated classes."""
    return any(kind.__name__ == name for kind in type(layer).__mro__)


def replace_time_limit(env: Any, limit: int, undo: contextlib.ExitStack) -> None:
    """Keeps the environment's own limits from ending an episode before `limit` steps. Rust ends it there."""
    is_repeated = False
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.TimeLimit):
            undo.callback(setattr, layer, "_max_episode_steps", layer._max_episode_steps)
            # Under a wrapper that repeats actions, this one counts other steps than the policy's.
            layer._max_episode_steps = sys.maxsize if is_repeated else limit
        is_repeated = is_repeated or has_loop(type(layer), "step")
    if hasattr(getattr(layer, "ale", None), "setInt") and hasattr(layer, "load_game"):
        undo.callback(_limit_frames, layer, layer.ale.getInt("max_num_frames_per_episode"))
        _limit_frames(layer, 0)


def _limit_frames(game: Any, frames: int) -> None:
    if game.ale.getInt("max_num_frames_per_episode") != frames:
        game.ale.setInt("max_num_frames_per_episode", frames)
        # The emulator reads its settings when it loads a game.
        game.load_game()


def normalizes_observations(env: Any) -> bool:
    """With its statistics frozen, the wrapper is a fixed part of the environment like any other."""
    return any(
        _is(layer, "NormalizeObservation") and getattr(layer, "update_running_mean", True) for layer in layers(env)
    )


def refuse_normalized_observations() -> ValueError:
    return ValueError(
        "the environment is wrapped in NormalizeObservation, whose running statistics the policy file would lack, so "
        "the policy would work nowhere else: remove the wrapper, as Surefoot normalises observations itself"
    )


def refuse_old_gym(env: object) -> None:
    """Refuses an environment of Gym, which Gymnasium has replaced, and names the wrapper for its version."""
    if any(kind.__module__ == "gym.core" and kind.__name__ == "Env" for kind in type(env).__mro__):
        raise TypeError(
            f"{type(env).__name__} is an environment of the old Gym package, and not of Gymnasium: pip install shimmy, "
            "and wrap it in shimmy.GymV21CompatibilityV0(env=env), or in GymV26CompatibilityV0 if its step returns "
            "five values"
        )


class RawRewards:
    """Steps an environment, and notes the rewards that go into its `NormalizeReward`."""

    def __init__(self, env: Any, normalizer: Any) -> None:
        self._env, self._normalizer, self._inner = env, normalizer, normalizer.env
        self._reward: Any = 0.0

    @staticmethod
    def of(env: Any) -> "RawRewards | None":
        found = [layer for layer in layers(env) if _is(layer, "NormalizeReward")]
        return RawRewards(env, found[-1]) if found else None

    def take_step(self, action: object) -> tuple[Any, Any]:
        """What `step` returns, and the raw reward."""
        # It stands under the wrapper only for the step, so the user's object is never seen changed.
        self._reward, self._normalizer.env = 0.0, self
        try:
            return self._env.step(action), self._reward
        finally:
            self._normalizer.env = self._inner

    def step(self, action: object) -> Any:
        result = self._inner.step(action)
        self._reward = self._reward + result[1]
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)
