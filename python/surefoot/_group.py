"""A group of Gymnasium environments in one process. Rust calls their `step` itself."""

import contextlib
import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from surefoot import _snapshots
from surefoot._native import SurefootError
from surefoot._spaces import describe_both

Env = gym.Env[Any, Any]
Factory = Callable[[], Env]

#: An environment that fails this often without getting anywhere is broken, not unlucky.
MAX_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class Options:
    """The settings that concern Python environments."""

    action_masking: bool = True
    info_keys: Sequence[str] = ()
    restart_crashed: bool = False
    step_timeout: float | None = None
    terminal_on_life_loss: bool = False


def episode_info(info: Mapping[str, Any], keys: Sequence[str]) -> list[tuple[str, float]]:
    """The numbers to log from the `info` of an episode's last step."""
    numbers = []
    for key in ("is_success", *keys):
        if info.get(key) is not None:
            try:
                numbers.append((key, float(np.asarray(info[key]).item())))
            except (TypeError, ValueError):
                if key in keys:
                    raise SurefootError(f"info[{key!r}] is {info[key]!r}, and only a number can be logged") from None
    return [(key, number) for key, number in numbers if math.isfinite(number)]


def picture(image: object, metadata: Mapping[str, Any]) -> tuple[int, int, bytes, float] | None:
    """What `render` gave, as a height, a width and RGB bytes, with the steps in a second."""
    if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
        return None
    levels = np.atleast_3d(255 * image if image.dtype.kind == "f" and image.max() <= 1 else image)
    rgb = np.broadcast_to(levels[..., :3], (*levels.shape[:2], 3)).astype(np.uint8)
    return rgb.shape[0], rgb.shape[1], rgb.tobytes(), float(metadata.get("render_fps") or 30)


def failure(who: str, error: BaseException) -> SurefootError:
    """An error that carries the traceback as text, so that it survives a pipe or a command line."""
    return SurefootError(f"{who} failed:\n{''.join(traceback.format_exception(error)).rstrip()}")


class Group:
    """The environments `first`, `first + 1`, ... of a run. Unless `borrowed`, it closes them."""

    lockstep = False

    def __init__(self, factories: Sequence[Factory], first: int, options: Options, borrowed: bool = False) -> None:
        self._factories, self._first, self._options, self._borrowed = factories, first, options, borrowed
        self.action_masking, self.terminal_on_life_loss = options.action_masking, options.terminal_on_life_loss
        self.envs: list[Env] = []
        self._seeds: list[int | None] = [None] * len(factories)
        self._failures = [0] * len(factories)
        try:
            for index in range(len(factories)):
                self._add(self._make(index))
            self.spec = describe_both(self.envs[0].observation_space, self.envs[0].action_space)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self.envs)

    def _make(self, index: int) -> Env:
        try:
            env: object = self._factories[index]()
        except gym.error.Error as error:
            raise ValueError(f"the environment cannot be made: {error}") from error
        except Exception as error:
            if isinstance(error, TypeError) and "argument" in str(error):
                raise TypeError(f"the environment cannot be made: {error}") from error
            raise failure(f"making environment {self._first + index}", error) from error
        if not isinstance(env, gym.Env):
            raise TypeError(f"the function must make a gymnasium.Env, and it made {type(env).__name__}")
        return env

    def _add(self, env: Env) -> None:
        if any(env.unwrapped is other.unwrapped for other in self.envs):
            raise ValueError("the function returns the same environment object each time: it must make a new one")
        self.envs.append(env)
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise ValueError(f"the environment has no {name}")
            if getattr(env, name) != getattr(self.envs[0], name):
                raise ValueError(
                    f"environment {self._first + len(self.envs) - 1} has another {name} than environment {self._first}"
                )

    def methods(self, index: int) -> tuple[Callable[[Any], Any], Callable[[], Any] | None]:
        env = self.envs[index]
        has_masks = self.action_masking and env.has_wrapper_attr("action_masks")
        return env.step, env.get_wrapper_attr("action_masks") if has_masks else None

    def reset(self, index: int, seed: int | None) -> tuple[Any, Any, int]:
        """The first observation, its info, and how often the environment had to be replaced for them."""
        if seed is not None:
            self._seeds[index] = seed
        try:
            result: object = self.envs[index].reset(seed=seed)
        except Exception as error:  # noqa: BLE001 (recover raises it again, or restarts)
            self._failures[index] += 1
            return self.recover(index, error)
        self._failures[index] = 0
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise self.misbehaviour(
                index, "reset", ValueError("it is not (obs, info); the old Gym API returned obs alone")
            )
        return result[0], result[1], 0

    def recover(self, index: int, error: Exception) -> tuple[Any, Any, int]:
        """Replaces an environment that has raised `error`, if that is wanted."""
        if not self._options.restart_crashed or self._failures[index] >= MAX_FAILURES_IN_A_ROW:
            raise failure(f"environment {self._first + index}", error) from error
        # It is already known to be broken.
        with contextlib.suppress(Exception):
            self.envs[index].close()
        self.envs[index] = self._make(index)
        # A new seed, or it would walk into the same crash.
        observation, info, restarts = self.reset(index, int(np.random.default_rng(self._seeds[index]).integers(2**31)))
        return observation, info, restarts + 1

    def misbehaviour(self, index: int, method: str, error: Exception) -> SurefootError:
        problem = SurefootError(f"environment {self._first + index}: the result of {method} is wrong: {error}")
        problem.__cause__ = error
        return problem

    def episode_info(self, info: Mapping[str, Any]) -> list[tuple[str, float]]:
        return episode_info(info, self._options.info_keys)

    def render(self, index: int) -> tuple[int, int, bytes, float] | None:
        env = self.envs[index]
        try:
            return picture(env.render(), env.metadata)
        except NotImplementedError:
            return None
        except Exception as error:
            raise failure("rendering (without a display, MuJoCo needs MUJOCO_GL=egl or osmesa)", error) from error

    def snapshot(self, index: int) -> bytes | str:
        """The snapshot, or the reason why there is none."""
        try:
            return _snapshots.take(self.envs[index])
        except _snapshots.NoSnapshotError as reason:
            return str(reason)

    def restore(self, index: int, snapshot: bytes, seed: int | None) -> None:
        if self._seeds[index] is None:
            self.reset(index, 0)
        try:
            _snapshots.restore(self.envs[index], snapshot, seed)
        except Exception as error:
            raise failure(f"restoring environment {self._first + index}", error) from error

    def apply(self, action: Callable[[Env], Any]) -> list[Any]:
        return [action(env) for env in self.envs]

    def close(self) -> None:
        envs, self.envs = self.envs, []
        # Every environment is closed even if one of them raises.
        with contextlib.ExitStack() as stack:
            for env in [] if self._borrowed else envs:
                stack.callback(env.close)
