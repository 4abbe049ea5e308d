"""SB3's `VecEnv` as a Gymnasium vector environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from surefoot._native import SurefootError


def _is(value: object, name: str) -> bool:
    kinds = type(value).__mro__
    return any(kind.__name__ == name and kind.__module__.startswith("stable_baselines3.") for kind in kinds)


def is_vec_env(value: object) -> bool:
    return _is(value, "VecEnv")


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if _is(env, "VecEnvWrapper"):
        yield from _layers(env.venv)


class VecEnvAdapter(VectorEnv[Any, Any, Any]):
    """A `VecEnv` resets in the step that ends an episode, and has one flag for both kinds of end."""

    def __init__(self, env: Any) -> None:
        for layer in _layers(env):
            if _is(layer, "VecNormalize") and (layer.norm_reward or (layer.norm_obs and layer.training)):
                raise ValueError(
                    "the environment is wrapped in VecNormalize, whose running statistics the policy file would lack: "
                    "remove the wrapper, as Surefoot normalises observations and rewards itself"
                )
        self._env, self.innermost = env, list(_layers(env))[-1]
        self.num_envs, self.autoreset_mode = env.num_envs, AutoresetMode.SAME_STEP
        self.metadata = {**env.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
        self.observation_space = batch_space(env.observation_space, self.num_envs)
        self.action_space = batch_space(env.action_space, self.num_envs)
        self._reset_infos = self.innermost.reset_infos

    def members(self) -> list[Any]:
        """The environments, if they are in this process."""
        return list(self.innermost.envs) if _is(self.innermost, "DummyVecEnv") else []

    def was_stepped_elsewhere(self) -> bool:
        """A `SubprocVecEnv` has new `reset_infos` after each step and reset, and shows nothing else of its state."""
        return self.innermost.reset_infos is not self._reset_infos

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if options:
            raise SurefootError("a VecEnv cannot end one episode early: give each environment a TimeLimit of its own")
        if seed is not None:
            self._env.seed(int(np.ravel(seed)[0]))
        observations = self._env.reset()
        self._reset_infos = self.innermost.reset_infos
        return observations, list(self._reset_infos)

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, infos = self._env.step(actions)
        self._reset_infos, infos = self.innermost.reset_infos, list(infos)
        truncated = np.zeros(self.num_envs, bool)
        for index in np.flatnonzero(dones):
            last = dict(infos[index])
            truncated[index] = last.pop("TimeLimit.truncated", False)
            final = {"final_obs": last.pop("terminal_observation", None), "final_info": last}
            infos[index] = self._reset_infos[index] | final
        return observations, rewards, np.asarray(dones, bool) & ~truncated, truncated, infos

    def call(self, name: str, *arguments: Any) -> tuple[Any, ...]:
        return tuple(self._env.env_method(name, *arguments))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call("get_wrapper_attr", name)

    def set_attr(self, name: str, values: Any) -> None:
        # SB3's own `set_attr` assigns to the outermost wrapper, where nothing reads the value.
        for index, value in enumerate(values if isinstance(values, list) else [values] * self.num_envs):
            self._env.env_method("set_wrapper_attr", name, value, indices=index)

    def render(self) -> Any:
        return self._env.get_images()

    def close_extras(self, **_: Any) -> None:
        self._env.close()
