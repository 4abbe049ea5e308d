"""A user's `VectorEnv`, made to look the same in every autoreset mode."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from surefoot._group import Options, episode_info, failure, picture
from surefoot._native import SurefootError
from surefoot._spaces import describe_both

_TERMINATED, _TRUNCATED, _DUMMY = np.uint8(1), np.uint8(2), np.uint8(4)
#: What each step was, as a byte of those flags, and the final observations with their environments.
Endings = tuple[bytes, list[tuple[int, Any]]]


def is_vector_env(env: object) -> bool:
    # Older EnvPool classes have the interface without the base class.
    return isinstance(env, VectorEnv) or (hasattr(env, "all_env_ids") and hasattr(env, "send"))


def count(env: Any) -> int:
    return int(env.num_envs if isinstance(env, VectorEnv) else len(env))


def _entry(infos: Mapping[str, Any], key: str, index: int) -> Any:
    """One environment's value in batched infos, where `_key` says who has one."""
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][index]):
        return None
    value = infos[key]
    if isinstance(value, Mapping):
        return {inner: _entry(value, inner, index) for inner in value if not inner.startswith("_")}
    return value[index]


class VectorGroup:
    lockstep = True

    def __init__(self, env: Any, options: Options) -> None:
        self._env, self._options = env, options
        self._is_pool = hasattr(getattr(env, "unwrapped", env), "all_env_ids")
        singles = (
            getattr(env, f"single_{name}", None) or getattr(env, name) for name in ("observation_space", "action_space")
        )
        self.spec = describe_both(*singles)
        # Gymnasium's vector environments may share one metadata dictionary, so the attribute is the safer source.
        stated = getattr(env, "metadata", {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(getattr(env, "unwrapped", env), "autoreset_mode", stated))
        self._ended: NDArray[np.bool_] = np.zeros(len(self), bool)
        self._any_ended = False
        self._infos: Mapping[str, Any] = {}
        self._final_infos: Mapping[str, Any] = {}
        self._method_masks: Any = None
        self._has_mask_method = options.action_masking and self._finds_mask_method()

    def __len__(self) -> int:
        return count(self._env)

    def _finds_mask_method(self) -> bool:
        base = getattr(self._env, "unwrapped", self._env)
        return hasattr(base, "call") and all(base.call("has_wrapper_attr", "action_masks"))

    def _call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._method_masks = None
        try:
            return method(*args, **kwargs)
        except Exception as error:
            raise failure("the vector environment", error) from error

    def reset(self, indices: list[int], seeds: list[int] | None) -> Any:
        """New observations for all, or `None` if the last step has brought them or the next one will."""
        if seeds is not None:
            self._ended[:] = False
            takes_lists = hasattr(self._env.unwrapped, "call") if hasattr(self._env, "unwrapped") else False
            # EnvPool is seeded when it is made, and natively vectorised environments take one seed.
            seeding = {} if self._is_pool else {"seed": seeds if takes_lists else seeds[0]}
            observations, self._infos = self._call(self._env.reset, **seeding)
            return observations
        if self._ended[indices].all():
            return None
        if not hasattr(getattr(self._env, "unwrapped", None), "call"):
            raise SurefootError("this vector environment cannot end one episode early: give it a time limit of its own")
        return self._reset_some(np.isin(np.arange(len(self)), indices))

    def _reset_some(self, chosen: NDArray[np.bool_]) -> Any:
        earlier = [_entry(self._infos, "action_mask", index) for index in range(len(self))]
        observations, infos = self._call(self._env.reset, options={"reset_mask": chosen})
        masks = [_entry(infos, "action_mask", index) if chosen[index] else mask for index, mask in enumerate(earlier)]
        self._infos = {"action_mask": masks} if any(mask is not None for mask in masks) else {}
        return observations

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], bool, Endings | None]:
        """The observations to act on next, the rewards, whether there are masks, and what has ended or begun."""
        observations, rewards, terminated, truncated, infos = self._call(self._env.step, actions)
        self._infos = self._final_infos = infos
        rewards, endings = np.asarray(rewards, np.float64).reshape(self._ended.shape), None
        # Each call into NumPy takes as long as the policy does, and most steps end nothing.
        if self._any_ended or np.count_nonzero(terminated) or np.count_nonzero(truncated):
            codes = np.asarray(terminated, bool) * _TERMINATED | np.asarray(truncated, bool) * _TRUNCATED
            observations, endings = self._take_endings(observations, codes.reshape(len(self)))
        return observations, rewards, self.has_masks(), endings

    def _take_endings(self, observations: Any, codes: NDArray[np.uint8]) -> tuple[Any, Endings]:
        was_ended, self._ended = self._ended, codes != 0
        self._any_ended, finals = bool(np.count_nonzero(codes)), []
        if self._mode is AutoresetMode.NEXT_STEP:
            codes[was_ended] = _DUMMY
        elif self._any_ended:
            if self._mode is AutoresetMode.SAME_STEP:
                last, self._final_infos = self._infos["final_obs"], self._infos.get("final_info", {})
            else:
                last = list(iterate(self._env.observation_space, copy.deepcopy(observations)))
                observations = self._reset_some(self._ended.copy())
            finals = [(int(index), last[index]) for index in np.flatnonzero(self._ended)]
        return observations, (codes.tobytes(), finals)

    def has_masks(self) -> bool:
        return self._has_mask_method or (self._options.action_masking and "action_mask" in self._infos)

    def mask(self, index: int) -> Any:
        if self._mode is AutoresetMode.NEXT_STEP and self._ended[index]:
            return None
        if not self._has_mask_method:
            return _entry(self._infos, "action_mask", index)
        if self._method_masks is None:
            self._method_masks = self._call(self._env.unwrapped.call, "action_masks")
        return self._method_masks[index]

    def episode_info(self, index: int) -> list[tuple[str, float]]:
        keys = self._options.info_keys
        return episode_info({key: _entry(self._final_infos, key, index) for key in ("is_success", *keys)}, keys)

    def render(self, index: int) -> tuple[int, int, bytes, float] | None:
        images = self._call(self._env.render)
        return None if images is None else picture(images[index], self._env.metadata)

    def apply(self, _action: Callable[[Any], Any]) -> list[Any]:
        raise SurefootError("the vector environment is your own object: use its call, get_attr and set_attr")
