"""A user's vector environment under the same rules as single ones: time limits, random streams and raw scores."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot import _sharing
from surefoot._borrowed import members
from surefoot._group import Options
from surefoot._reach import Reach
from surefoot._streams import Streams, seed_process
from surefoot._vector import VectorGroup
from surefoot._wrappers import RAW_RETURN, RawRewards, layers, normalizes_observations, replace_time_limit


class OwnVector(VectorGroup):
    def __init__(self, env: Any, options: Options) -> None:
        self._base, self._members = list(layers(env))[-1], members(env)
        if len({id(member.unwrapped) for member in self._members}) < len(self._members):
            raise _sharing.same_object()
        super().__init__(env, options)
        self.undo = contextlib.ExitStack()
        if options.max_episode_steps is not None:
            self._replace_time_limit(options.max_episode_steps)
        kinds = [type(layer) for part in (env, *self._members) for layer in layers(part)]
        self._streams = Streams(Reach(dict.fromkeys(kinds)).streams)
        vars(self)["_call"] = self._streams.around(super()._call)
        self._raw_returns = np.zeros(len(self))
        self._take_step: Callable[[Any], tuple[Any, Any]] | None = None
        if self._all_have("discounted_reward") and self._all_have("return_rms"):
            self._take_step = self._step_normalized_members
        elif raw := RawRewards.of(env):
            self._take_step = raw.take_step
        if self._take_step:
            self._env = _Scored(env, self._step_and_score)

    def _has(self, name: str) -> tuple[bool, ...]:
        return tuple(self._base.call("has_wrapper_attr", name)) if hasattr(self._base, "call") else (False,)

    def _all_have(self, name: str) -> bool:
        return all(self._has(name))

    def normalizes_observations(self) -> bool:
        if self._members or not any(self._has("obs_rms")):
            return any(map(normalizes_observations, [self._env, *self._members]))
        return not self._all_have("update_running_mean") or any(self._base.get_attr("update_running_mean"))

    def _replace_time_limit(self, limit: int) -> None:
        base = self._base
        for member in self._members:
            replace_time_limit(member, limit, self.undo)
        if not self._members and self._all_have("_max_episode_steps"):
            limits = list(base.get_attr("_max_episode_steps"))
            self.undo.callback(lambda: base.closed or base.set_attr("_max_episode_steps", limits))
            base.set_attr("_max_episode_steps", limit)
        elif "max_episode_steps" in getattr(base, "__dict__", ()):
            self.undo.callback(setattr, base, "max_episode_steps", base.max_episode_steps)
            base.max_episode_steps = limit
        elif self._is_pool and (own := base.config["max_episode_steps"]) < limit:
            raise ValueError(f"this pool ends its episodes after {own} steps: make it with max_episode_steps={limit}")

    def _step_normalized_members(self, actions: Any) -> tuple[Any, Any]:
        """The members may be in other processes, so their rewards are worked out from the discounted sums."""
        before = np.ravel(self._base.get_attr("discounted_reward"))
        result = self._env.env.step(actions)
        after, gamma = (np.ravel(self._base.get_attr(name)) for name in ("discounted_reward", "gamma"))
        return result, after - before * gamma * ~np.asarray(result[2], bool)

    def _step_and_score(self, actions: Any) -> Any:
        assert self._take_step
        result, rewards = self._take_step(actions)
        if self._mode is gym.vector.AutoresetMode.NEXT_STEP:
            rewards = np.where(self._ended, 0.0, rewards)
        self._raw_returns = np.where(self._ended, 0.0, self._raw_returns) + rewards
        return result if self._options.trains else (result[0], rewards, *result[2:])

    def reset(self, indices: list[int], seeds: list[int] | None) -> Any:
        self._raw_returns[indices] = 0.0
        if seeds is not None:
            self._streams.seed(*seeds)
            if isinstance(self._base, gym.vector.AsyncVectorEnv):
                # Its processes were forked with one and the same state of the global streams.
                self._base.set_attr("_surefoot_seed", [functools.partial(seed_process, seed) for seed in seeds])
                self._base.call("_surefoot_seed")
        return super().reset(indices, seeds)

    def episode_info(self, index: int) -> list[tuple[str, float]]:
        raw = [(RAW_RETURN, float(self._raw_returns[index]))] if self._take_step else []
        return super().episode_info(index) + raw

    def close(self) -> None:
        self.undo.close()


class _Scored(gym.vector.VectorWrapper):
    def __init__(self, env: Any, step: Callable[[Any], Any]) -> None:
        super().__init__(env)
        self._step = step

    def step(self, actions: Any) -> Any:
        return self._step(actions)
