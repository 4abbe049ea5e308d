"""A group of Gymnasium environments in one process. Rust calls their `step` itself."""

import contextlib
import functools
import math
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from surefoot import _sharing, _snapshots
from surefoot._changes import Changes, Path, capture, merge
from surefoot._instance import Instance
from surefoot._native import RestartPolicy, SurefootError
from surefoot._reach import Reach
from surefoot._script_state import ScriptCopy
from surefoot._spaces import describe_both
from surefoot._streams import Making
from surefoot._wrappers import RAW_RETURN, layers, normalizes_observations, refuse_old_gym

Env = gym.Env[Any, Any]
Factory = Callable[[], Env]


@dataclass(frozen=True)
class Options:
    """The settings that concern Python environments."""

    action_masking: bool = True
    info_keys: Sequence[str] = ()
    restart_crashed: bool = False
    step_timeout: float | None = None
    terminal_on_life_loss: bool = False
    max_episode_steps: int | None = None
    n_envs: int = 1
    seed: int = 0
    #: Whether the environments are for training, and whether other copies are alive outside the group.
    trains: bool = False
    has_twins: bool = False
    #: How long the first copy took to make.
    usual_seconds: float = 0.0
    #: The constructor's options that a resume has changed, which no snapshot may undo.
    new_options: Collection[str] = ()


class Made(NamedTuple):
    env: Env
    #: Whether its constructor has drawn random numbers.
    has_drawn: bool = False


class Facts(NamedTuple):
    normalizes_observations: bool
    #: A checksum of what the constructor has made of the random numbers that it drew, if it drew any.
    drawn: int | None
    lost: list[Path]


def episode_info(info: Mapping[str, Any], keys: Sequence[str]) -> list[tuple[str, float]]:
    """The numbers to log from the `info` of an episode's last step."""
    numbers = []
    for key in ("is_success", RAW_RETURN, *keys):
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


def failure(who: str, error: BaseException, hint: str = "") -> SurefootError:
    """An error that carries the traceback as text, so that it survives a pipe or a command line."""
    return SurefootError(f"{who} failed:\n{''.join(traceback.format_exception(error)).rstrip()}{hint}")


class Group:
    """The environments `first`, `first + 1`, ... of a run, each with its `changes`.

    It closes them, except those that are `is_kept` by someone else. A `spare` takes the place of the first.
    """

    lockstep = False

    def __init__(
        self,
        factories: Sequence[Factory],
        first: int,
        options: Options,
        changes: Sequence[Changes],
        *,
        spare: Made | None = None,
        is_kept: Callable[[Env], bool] = lambda _: False,
    ) -> None:
        self._factories, self._first, self._options = factories, first, options
        self._changes, self._is_kept = [dict(own) for own in changes], is_kept
        self.action_masking, self.terminal_on_life_loss = options.action_masking, options.terminal_on_life_loss
        #: What is done once the environments are closed.
        self.undo = contextlib.ExitStack()
        #: In a worker, its view of the script.
        self.script: ScriptCopy | None = None
        self._instances: list[Instance] = []
        self._has_drawn, self._owns = [False] * len(factories), [True] * len(factories)
        self._seeds: list[int | None] = [None] * len(factories)
        self._restarts = [RestartPolicy(options.restart_crashed) for _ in factories]
        self._unstarted = set(range(len(factories)))
        self._players: dict[int, _sharing.Player] = {}
        self._streams: dict[object, set[str]] = {}
        #: The longest that a copy has taken to be made, or for its first reset or step.
        self._usual_seconds = options.usual_seconds
        try:
            for index in range(len(factories)):
                self._add(spare if spare and index == 0 else self._make(index))
                if index == 0:
                    # This refuses a space past the limits, before more are made and compared.
                    self.spec = describe_both(self.envs[0].observation_space, self.envs[0].action_space)
        except BaseException:
            self.close()
            raise

    @classmethod
    def borrowing(cls, envs: Sequence[Env], options: Options, changes: Sequence[Changes]) -> "Group":
        factories = [functools.partial(_itself, env) for env in envs]
        return cls(factories, 0, options, changes, is_kept=lambda _: True)

    def __len__(self) -> int:
        return len(self._instances)

    @property
    def envs(self) -> list[Env]:
        return [instance.env for instance in self._instances]

    def _is_further(self, index: int) -> bool:
        """Whether another copy may have started before this one."""
        return self._options.has_twins or self._first + index > 0 or len(self._players) > 1

    def _hint(self, index: int) -> str:
        return f"\n{_sharing.ONE_COPY}" if self._is_further(index) else ""

    @contextlib.contextmanager
    def _starting(self, index: int) -> Iterator[None]:
        start, who = time.monotonic(), f"environment {self._first + index}"
        with (
            _sharing.telling_of_waits(who, self._usual_seconds) if self._is_further(index) else contextlib.nullcontext()
        ):
            yield
        self._usual_seconds = max(self._usual_seconds, time.monotonic() - start)

    def _make(self, index: int, is_retry: bool = False) -> Made:
        making = Making(self._options.seed, self._first + index, is_retry)
        try:
            with self._starting(index):
                env: object = making.call(self._factories[index])
        except Exception as error:
            # What it drew may have been a port, and another copy with the same seed has that.
            if making.has_drawn and not is_retry:
                return self._make(index, is_retry=True)
            if isinstance(error, gym.error.Error):
                raise ValueError(f"the environment cannot be made: {error}{self._hint(index)}") from error
            if isinstance(error, TypeError) and "argument" in str(error):
                raise TypeError(f"the environment cannot be made: {error}") from error
            raise failure(f"making environment {self._first + index}", error, self._hint(index)) from error
        refuse_old_gym(env)
        if not isinstance(env, gym.Env):
            raise TypeError(f"the function must make a gymnasium.Env, and it made {type(env).__name__}")
        return Made(env, making.has_drawn)

    def _instance(self, index: int, made: Made) -> Instance:
        options, factory = self._options, self._factories[index]
        self._has_drawn[index], self._owns[index] = made.has_drawn, not self._is_kept(made.env)
        roots = (factory, *map(type, layers(made.env)))
        if roots not in self._streams:
            self._streams[roots] = Reach(roots).streams
        instance = Instance(
            made.env, options.max_episode_steps, self._changes[index], self._streams[roots], options.trains
        )
        instance.waiting = functools.partial(self._starting, index)
        return instance

    def _add(self, made: Made) -> None:
        env, index = made.env, len(self)
        if any(env.unwrapped is other.env.unwrapped for other in self._instances):
            raise _sharing.same_object()
        self._instances.append(self._instance(index, made))
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise ValueError(f"the environment has no {name}")
            if index and getattr(env, name) != getattr(self._instances[0].env, name):
                raise ValueError(f"environment {self._first + index} has another {name} than environment {self._first}")

    def release(self) -> Made:
        """Hands over the last environment, unclosed."""
        return Made(self._instances.pop().env, self._has_drawn[len(self)])

    def methods(self, index: int) -> tuple[Callable[[Any], Any], Callable[[], Any] | None]:
        instance = self._instances[index]
        if not (self.action_masking and instance.env.has_wrapper_attr("action_masks")):
            return instance.step, None
        find = functools.partial(instance.env.get_wrapper_attr, "action_masks")
        return instance.step, instance.streams.around(masks if callable(masks := find()) else find)

    def reset(self, index: int, seed: int | None) -> tuple[Any, Any, int]:
        """The first observation, its info, and how often the environment had to be replaced for them."""
        if seed is not None:
            self._seeds[index] = seed
        try:
            if index in self._unstarted:
                with self._starting(index):
                    result = self._instances[index].reset(seed)
                self._unstarted.discard(index)
            else:
                result = self._instances[index].reset(seed)
        except Exception as error:  # noqa: BLE001 (recover raises it again, or restarts)
            return self.recover(index, error)
        self._restarts[index].take_count()
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise self.misbehaviour(
                index, "reset", ValueError("it is not (obs, info); the old Gym API returned obs alone")
            )
        return result[0], result[1], 0

    def recover(self, index: int, error: Exception) -> tuple[Any, Any, int]:
        """Replaces an environment that has raised `error`, if that is wanted."""
        if not self._restarts[index].allows_another():
            is_starting = index in self._unstarted or not self._instances[index].has_stepped
            has_rival = is_starting and (index in self._unstarted or isinstance(error, OSError))
            raise failure(f"environment {self._first + index}", error, self._hint(index) * has_rival) from error
        # It is already known to be broken.
        with contextlib.suppress(Exception):
            self._instances[index].env.close()
        self._instances[index] = self._instance(index, self._make(index))
        # A new seed, or it would crash in the same way.
        observation, info, restarts = self.reset(index, int(np.random.default_rng(self._seeds[index]).integers(2**31)))
        return observation, info, restarts + 1

    def misbehaviour(self, index: int, method: str, error: Exception) -> SurefootError:
        problem = SurefootError(f"environment {self._first + index}: the result of {method} is wrong: {error}")
        problem.__cause__ = error
        return problem

    def episode_info(self, info: Mapping[str, Any]) -> list[tuple[str, float]]:
        return episode_info(info, self._options.info_keys)

    def render(self, index: int) -> tuple[int, int, bytes, float] | None:
        instance = self._instances[index]
        try:
            return picture(instance.streams.call(instance.env.render), instance.env.metadata)
        except NotImplementedError:
            return None
        except Exception as error:
            raise failure("rendering (without a display, MuJoCo needs MUJOCO_GL=egl or osmesa)", error) from error

    def snapshot(self, index: int) -> bytes | str:
        """The snapshot, or the reason why there is none."""
        try:
            return self._instances[index].snapshot()
        except _snapshots.NoSnapshotError as reason:
            return str(reason)

    def restore(self, index: int, snapshot: bytes, seed: int | None) -> None:
        if self._seeds[index] is None:
            self.reset(index, 0)
        try:
            self._instances[index].restore(snapshot, seed, self._options.new_options)
        except Exception as error:
            raise failure(f"restoring environment {self._first + index}", error) from error

    def apply(self, action: Callable[["Group"], list[Any]]) -> list[Any]:
        """The same as a worker's `apply`, whose `action` calls one of the methods below."""
        return action(self)

    def facts(self) -> list[Facts]:
        return [
            Facts(normalizes_observations(one.env), one.tracker.start.checksum if has_drawn else None, one.tracker.lost)
            for one, has_drawn in zip(self._instances, self._has_drawn, strict=True)
        ]

    def play(self, index: int, seed: int | None) -> list[Any]:
        """A `_sharing.Play` of the environment with this `index` in the run."""
        index -= self._first
        with contextlib.nullcontext() if self._instances[index].has_stepped else self._starting(index):
            return [self._players[index].play(seed)]

    def rewind(self, index: int) -> list[Any]:
        """Readies the environment with this `index` in the run for `play`."""
        index -= self._first
        if index not in self._players:
            self._players[index] = _sharing.Player(self._instances[index], self._factories[index])
        self._players[index].rewind()
        return []

    def read(self, name: str | None) -> list[Any]:
        return [env.get_wrapper_attr(name) for env in self.envs] if name is not None else []

    def change(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> list[Any]:
        """The results as for `GymSource.change`, each environment's changes, and any error that has stopped it."""
        # Copies may hold one object, so all are looked at before any is changed.
        before, results, error = [capture(env) for env in self.envs], [], None
        try:
            for one in self._instances:
                one.streams.watch()
                if kwargs is None:
                    results.append(one.streams.call(one.env.set_wrapper_attr, name, *args))
                else:
                    results.append(one.streams.call(one.env.get_wrapper_attr(name), *args, **kwargs))
        except Exception as caught:  # noqa: BLE001 (the source raises it, once it has the changes so far)
            error = caught
        method = None if kwargs is None else name
        changes = [one.tracker.changes_since(old, method) for one, old in zip(self._instances, before, strict=True)]
        for own, newer in zip(self._changes, changes, strict=True):
            merge(own, newer)
        return [results, changes, error]

    def close(self) -> None:
        instances, self._instances = self._instances, []
        # Every environment is closed even if one of them raises.
        with self.undo, contextlib.ExitStack() as stack:
            for instance, owns in zip(instances, self._owns, strict=False):
                stack.callback(instance.env.close if owns else instance.undo.close)


def _itself(env: Env) -> Env:
    return env
