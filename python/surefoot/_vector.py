"""A user's `VectorEnv`, made to look the same in every autoreset mode."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from surefoot._group import Options, episode_info, failure, picture
from surefoot._native import VECTOR_REWARD, SurefootError
from surefoot._spaces import describe_both

_TERMINATED, _TRUNCATED, _DUMMY = np.uint8(1), np.uint8(2), np.uint8(4)
_MASK_KEYS = ("action_mask", "action_masks")
#: What each step was, as a byte of those flags, and the final observations that the batch does not hold.
Endings = tuple[bytes, list[tuple[int, Any]]]
#: Batched, where `_key` says who has a `key`, or one for each environment, as `DictInfoToList` gives them.
Infos = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def is_vector_env(env: object) -> bool:
    # Older EnvPool classes have the interface without the base class.
    return isinstance(env, VectorEnv) or (hasattr(env, "all_env_ids") and hasattr(env, "send"))


def count(env: Any) -> int:
    return int(env.num_envs if isinstance(env, VectorEnv) else len(env))


def _keys(infos: Infos, index: int) -> list[str]:
    """The keys that one environment has."""
    if not isinstance(infos, Mapping):
        return list(infos[index] or ())
    flags = {f"_{key}" for key in infos}
    return [key for key in infos if key not in flags and (f"_{key}" not in infos or infos[f"_{key}"][index])]


def _entry(infos: Infos, key: str, index: int) -> Any:
    """One environment's value, if it has one."""
    if not isinstance(infos, Mapping):
        return (infos[index] or {}).get(key)
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][index]):
        return None
    return _row(infos[key], index)


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _entry(batch, key, index) for key in _keys(batch, index)}
    # Gymnasium batches a tuple part by part, so that each of its arrays has one more axis than a mask.
    if isinstance(batch, tuple) and min((part.ndim for part in batch if isinstance(part, np.ndarray)), default=0) > 1:
        return tuple(_row(part, index) for part in batch)
    return None if batch is None else batch[index]


def _mask_in(infos: Infos, index: int) -> Any:
    return next((mask for key in _MASK_KEYS if (mask := _entry(infos, key, index)) is not None), None)


def _has_masks(infos: Infos) -> bool:
    if isinstance(infos, Mapping):
        return not infos.keys().isdisjoint(_MASK_KEYS)
    return any(_has_masks(info) for info in infos if info)


def _observation(space: spaces.Space[Any], batch: Any, index: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _observation(part, batch[key], index) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_observation(*pair, index) for pair in zip(space, batch, strict=True))
    return batch[index]


def _without_dummies(space: spaces.Space[Any], batch: Any, is_dummy: NDArray[np.bool_]) -> Any:
    """A batch of observations that NumPy can read, where a dummy may have had any shape, or been `None`."""
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping | None):
        return {key: _without_dummies(part, batch and batch.get(key), is_dummy) for key, part in space.items()}
    if isinstance(space, spaces.Tuple) and (batch is None or len(batch) == len(space)):
        parts = [None] * len(space) if batch is None else batch
        return tuple(_without_dummies(*pair, is_dummy) for pair in zip(space, parts, strict=True))
    if isinstance(batch, list | tuple) or (isinstance(batch, np.ndarray) and batch.dtype == object):
        return [np.zeros(space.shape or ()) if dummy else row for row, dummy in zip(batch, is_dummy, strict=False)]
    shape = (len(is_dummy), *(space.shape or ()))
    return np.zeros(shape) if getattr(batch, "shape", None) != shape and is_dummy.all() else batch


class VectorGroup:
    lockstep = True

    def __init__(self, env: Any, options: Options) -> None:
        self._env, self._options = env, options
        self._is_pool = hasattr(getattr(env, "unwrapped", env), "all_env_ids")
        self._observation_space, action_space = (
            getattr(env, f"single_{name}", None) or getattr(env, name) for name in ("observation_space", "action_space")
        )
        self.spec = describe_both(self._observation_space, action_space)
        # Gymnasium's vector environments may share one metadata dictionary, so the attribute is the safer source.
        stated = getattr(env, "metadata", {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(getattr(env, "unwrapped", env), "autoreset_mode", stated))
        self.resets_on_next_step = self._mode is AutoresetMode.NEXT_STEP
        self._ended: NDArray[np.bool_] = np.zeros(len(self), bool)
        self._any_ended = False
        #: Those of the observations to act on next, and those of the last step.
        self._infos: Infos = {}
        self._step_infos: Infos = {}
        self._method_masks: Any = None
        self._mask_method: Callable[[], Any] | None = None

    def __len__(self) -> int:
        return count(self._env)

    def _find_mask_method(self) -> Callable[[], Any] | None:
        """What gives every environment's mask: a method of the vector environment, or of each one inside it."""
        env = self._env
        while not hasattr(env, "action_masks") and isinstance(env, VectorWrapper):
            env = env.env
        if hasattr(env, "action_masks"):
            return lambda: masks() if callable(masks := env.action_masks) else masks
        base = getattr(env, "unwrapped", env)
        found = base.call("has_wrapper_attr", "action_masks") if hasattr(base, "call") else ()
        if any(found) and not all(found):
            raise ValueError(
                f"environment {list(found).index(False)} has no action_masks method, and others have: "
                "give it one, which may return None"
            )
        return (lambda: list(base.call("action_masks"))) if any(found) else None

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
            # An `action_masks` attribute may not exist before the first reset.
            self._mask_method = self._find_mask_method() if self._options.action_masking else None
            return observations
        if self._ended[indices].all():
            return None
        if not hasattr(getattr(self._env, "unwrapped", None), "call"):
            raise SurefootError("this vector environment cannot end one episode early: give it a time limit of its own")
        return self._reset_some(np.isin(np.arange(len(self)), indices))

    def _reset_some(self, chosen: NDArray[np.bool_]) -> Any:
        earlier = [_mask_in(self._infos, index) for index in range(len(self))]
        observations, infos = self._call(self._env.reset, options={"reset_mask": chosen})
        masks = [_mask_in(infos, index) if chosen[index] else mask for index, mask in enumerate(earlier)]
        self._infos = {"action_mask": masks} if any(mask is not None for mask in masks) else {}
        return observations

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], bool, Endings | None]:
        """The observations to act on next, the rewards, whether there are masks, and what has ended or begun."""
        observations, rewards, terminated, truncated, infos = self._call(self._env.step, actions)
        self._infos = self._step_infos = infos
        rewards, endings = np.asarray(rewards, np.float64), None
        if rewards.size > self._ended.size:
            raise SurefootError(f"the vector environment: {VECTOR_REWARD}")
        rewards = rewards.reshape(self._ended.shape)
        # Each call into NumPy takes as long as the policy does, and most steps end nothing.
        if self._any_ended or np.count_nonzero(terminated) or np.count_nonzero(truncated):
            codes = np.asarray(terminated, bool) * _TERMINATED | np.asarray(truncated, bool) * _TRUNCATED
            observations, endings = self._take_endings(observations, codes.reshape(len(self)))
        return observations, rewards, self.has_masks(), endings

    def _take_endings(self, observations: Any, codes: NDArray[np.uint8]) -> tuple[Any, Endings]:
        was_ended, self._ended = self._ended, codes != 0
        self._any_ended, finals = bool(np.count_nonzero(codes)), []
        ended = np.flatnonzero(self._ended).tolist()
        if ended and self._mode is not AutoresetMode.SAME_STEP:
            observations = _without_dummies(self._observation_space, observations, codes & _TERMINATED != 0)
        if self.resets_on_next_step:
            codes[was_ended] = _DUMMY
        elif self._mode is AutoresetMode.SAME_STEP:
            finals = [(index, _entry(self._infos, "final_obs", index)) for index in ended]
        elif ended:
            finals = [
                (index, copy.deepcopy(_observation(self._observation_space, observations, index))) for index in ended
            ]
            observations = self._reset_some(self._ended.copy())
        return observations, (codes.tobytes(), finals)

    def has_masks(self) -> bool:
        if self._mask_method is not None:
            return True
        # Asking an abstract class whether this is a mapping takes longer than the rest, and this runs at every step.
        infos = self._infos
        found = "action_mask" in infos or "action_masks" in infos if type(infos) is dict else _has_masks(infos)
        return found and self._options.action_masking

    def mask(self, index: int) -> Any:
        """The mask for the action that an environment takes next."""
        return None if self.resets_on_next_step and self._ended[index] else self._present_mask(index)

    def final_mask(self, index: int) -> Any:
        """The mask at the end of the episode that an environment has just ended, if it can still be had."""
        if self.resets_on_next_step:
            return self._present_mask(index)
        return _mask_in(*self._final_infos(index)) if self._mask_method is None else None

    def _present_mask(self, index: int) -> Any:
        if self._mask_method is None:
            return _mask_in(self._infos, index)
        if self._method_masks is None:
            self._method_masks = self._call(self._mask_method)
        return _row(self._method_masks, index)

    def _final_infos(self, index: int) -> tuple[Infos, int]:
        """The infos that hold an environment's last of an episode, and its place in them."""
        infos = self._step_infos
        if self._mode is not AutoresetMode.SAME_STEP:
            return infos, index
        return (
            (infos.get("final_info", {}), index)
            if isinstance(infos, Mapping)
            else ([infos[index].get("final_info", {})], 0)
        )

    def episode_info(self, index: int) -> list[tuple[str, float]]:
        keys, (infos, index) = self._options.info_keys, self._final_infos(index)
        return episode_info({key: _entry(infos, key, index) for key in ("is_success", *keys)}, keys)

    def episode_info_keys(self, index: int) -> list[str]:
        keys = _keys(*self._final_infos(index)) if self._options.info_keys else []
        return [key for key in keys if isinstance(key, str)]

    def render(self, index: int) -> tuple[int, int, bytes, float] | None:
        images = self._call(self._env.render)
        return None if images is None else picture(images[index], self._env.metadata)

    def apply(self, _action: Callable[[Any], Any]) -> list[Any]:
        raise SurefootError("the vector environment is your own object: use its call, get_attr and set_attr")
