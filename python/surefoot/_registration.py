"""The planar environments for Gymnasium, so that other libraries can use them too."""

import secrets
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from surefoot import _native
from surefoot._arguments import plain
from surefoot._spaces import rebuild

ENTRY_POINT = f"{__name__}:PlanarEnv"
_EPISODE_STEPS = 1000

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def _open(name: str, count: int, render_mode: str | None, options: dict[str, Any]) -> _native.Builtin:
    if render_mode not in (None, "rgb_array"):
        raise ValueError(f"{name} renders only as rgb_array, not as {render_mode}")
    return _native.Builtin(
        _native.Source.builtin(name, {key: plain(key, value) for key, value in options.items()}), count
    )


class PlanarEnv(gym.Env[Floats, NDArray[np.float32]]):
    """One planar environment. For speed, use many in a `PlanarVectorEnv`."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(self, name: str, render_mode: str | None = None, **options: Any) -> None:
        self._batch, self._arguments = (
            _open(name, 1, render_mode, options),
            (name, options | {"render_mode": render_mode}),
        )
        self.render_mode = render_mode
        if render_mode:
            vars(self)["metadata"] = self.metadata | {"render_fps": round(self._batch.render(0)[1])}
        self.observation_space = rebuild(self._batch.spec["observation_space"])
        self.action_space = rebuild(self._batch.spec["action_space"])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        return self._batch.reset([0], [int(self.np_random.integers(2**63))])[0], {}

    def step(self, action: NDArray[np.float32]) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated = self._batch.step(np.asarray(action)[None])
        return observations[0], float(rewards[0]), bool(terminated[0]), False, {}

    def render(self) -> Any:
        return self._batch.render(0)[0] if self.render_mode else None

    def snapshot(self) -> Floats:
        """MuJoCo's `qpos`, then its `qvel`."""
        return self._batch.state(0)

    def restore(self, state: Floats) -> None:
        self._batch.set_state(0, list(state))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._arguments, self.snapshot(), self._np_random, self.spec

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (name, options), numbers, self._np_random, self.spec = state
        PlanarEnv.__init__(self, name, **options)
        self.restore(numbers)


class PlanarVectorEnv(VectorEnv[Floats, NDArray[np.float32], Any]):
    """Planar environments in SIMD lanes, in next-step autoreset mode."""

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(
        self,
        name: str,
        num_envs: int = 1,
        max_episode_steps: int = _EPISODE_STEPS,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        self.num_envs, self.max_episode_steps, self._batch = (
            num_envs,
            max_episode_steps,
            _open(name, num_envs, render_mode, options),
        )
        self.render_mode = render_mode
        self.single_observation_space = rebuild(self._batch.spec["observation_space"])
        self.single_action_space = rebuild(self._batch.spec["action_space"])
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._steps = np.zeros(num_envs, np.int64)
        self._ended: Flags = np.zeros(num_envs, bool)
        self.reset(seed=secrets.randbits(63))

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options, such as {next(iter(options))!r}")
        if seed is not None and not isinstance(seed, Sequence):
            super().reset(seed=int(seed))
            seed = self.np_random.integers(2**63, size=self.num_envs).tolist()
        self._steps[:], self._ended[:] = 0, False
        return self._batch.reset(range(self.num_envs), seed), {}

    def step(self, actions: NDArray[np.float32]) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        observations, rewards, terminated = self._batch.step(actions)
        self._steps += 1
        if self._ended.any():
            ended = np.flatnonzero(self._ended)
            observations[ended] = self._batch.reset(ended.tolist(), None)
            rewards[ended], terminated[ended], self._steps[ended] = 0.0, False, 0
        truncated = self._steps >= self.max_episode_steps
        self._ended = terminated | truncated
        return observations, rewards, terminated, truncated, {}

    def render(self) -> Any:
        return tuple(self._batch.render(index)[0] for index in range(self.num_envs)) if self.render_mode else None


def register() -> None:
    for name in _native.builtin_names():
        if name.startswith("planar/") and name not in gym.registry:
            vector = f"{__name__}:PlanarVectorEnv"
            gym.register(
                name,
                ENTRY_POINT,
                vector_entry_point=vector,
                max_episode_steps=_EPISODE_STEPS,
                kwargs={"name": name},
            )
