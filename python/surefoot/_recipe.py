"""How to make the environments of a run, and what one made for a trial has shown about them."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from surefoot import _atari
from surefoot._group import Env, Factory

_FROZEN_LAKE = "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv"


@dataclass(frozen=True)
class Recipe:
    """One of: a registered environment, one function for all, a function for each, or the user's own object."""

    spec: EnvSpec | None = None
    makers: Callable[..., Env] | Sequence[Callable[..., Env]] = ()
    given: Any = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    #: The id as the user wrote it.
    name: str | None = None

    @property
    def is_atari(self) -> bool:
        return self.spec is not None and _atari.preprocessing(self.spec, self.kwargs) is not None

    @property
    def listed(self) -> Sequence[Callable[..., Env]]:
        return self.makers if isinstance(self.makers, Sequence) else ()

    def roots(self) -> list[object]:
        """What the user has passed."""
        return [self.spec, tuple(self.listed) or self.makers, *self.kwargs.values()]

    def factories(self, indices: range, seed: int, limit: int | None, renders: bool = False) -> list[Factory]:
        if self.listed:
            return [self._own(self.listed[index], renders) for index in indices]
        factory = self._registered(self.spec, seed, limit, renders) if self.spec else self._own(self.makers, renders)
        return [factory] * len(indices)

    def _own(self, make: Any, renders: bool) -> Factory:
        renders = renders and "render_mode" in inspect.signature(make).parameters
        return functools.partial(make, **self.kwargs | ({"render_mode": "rgb_array"} if renders else {}))

    def _registered(self, spec: EnvSpec, seed: int, limit: int | None, renders: bool) -> Factory:
        kwargs: dict[str, Any] = self.kwargs | ({"render_mode": "rgb_array"} if renders else {})
        if self.is_atari:
            return functools.partial(
                _atari.Atari, spec, **kwargs | ({"max_num_frames_per_episode": 0} if limit else {})
            )
        given = spec.kwargs | kwargs
        if spec.entry_point == _FROZEN_LAKE and given.get("desc") is None and given.get("map_name", "4x4") is None:
            from gymnasium.envs.toy_text.frozen_lake import generate_random_map

            # The observation is only the position, so copies with maps of their own would be no one task.
            kwargs["desc"] = generate_random_map(seed=seed)
        if limit is not None:
            kwargs["max_episode_steps"] = limit
        # Rust checks every step, and with clearer messages than Gymnasium's checker.
        kwargs.setdefault("disable_env_checker", True)
        return functools.partial(gym.make, spec, **kwargs)
