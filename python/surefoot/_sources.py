"""What users may pass as an environment."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs import registration

from surefoot import _atari, _native, _registration
from surefoot._arguments import plain
from surefoot._mdp import FiniteMDP
from surefoot._supply import Supply, find_spec
from surefoot._vector import is_vector_env

EnvLike: TypeAlias = (
    str
    | FiniteMDP
    | gym.Env[Any, Any]
    | gym.vector.VectorEnv[Any, Any, Any]
    | Callable[..., gym.Env[Any, Any]]
    | Sequence[Callable[..., gym.Env[Any, Any]]]
)

_CLASSIC_CONTROL = {
    "Acrobot-v1": "gymnasium.envs.classic_control.acrobot:AcrobotEnv",
    "CartPole-v1": "gymnasium.envs.classic_control.cartpole:CartPoleEnv",
    "MountainCar-v0": "gymnasium.envs.classic_control.mountain_car:MountainCarEnv",
    "MountainCarContinuous-v0": "gymnasium.envs.classic_control.continuous_mountain_car:Continuous_MountainCarEnv",
    "Pendulum-v1": "gymnasium.envs.classic_control.pendulum:PendulumEnv",
}


@dataclass(frozen=True)
class Origin:
    """How another machine can make a source again."""

    #: For Python environments.
    supply: Supply | None = None
    #: For a built-in one, its name and options.
    builtin: tuple[Any, ...] = ()
    #: The keywords of `resume` that pass the user's own code.
    code: dict[str, Any] = field(default_factory=dict)

    def connect(self, address: str) -> object:
        try:
            from surefoot._ray.cluster import Cluster
        except ImportError as error:
            raise ValueError(f'the setting ray needs Ray ({error}): pip install "surefoot[ray]"') from error
        return Cluster(self, address)


class Source:
    def __init__(self, native: _native.Source, origin: Origin) -> None:
        self.native, self.origin, self.supply = native.portable(origin.connect), origin, origin.supply

    def spec(self) -> dict[str, Any]:
        return self.supply.spec() if self.supply else _native.Builtin(self.native, 1).spec

    def close(self) -> None:
        """Closes what was made only to learn the spaces."""
        if self.supply:
            self.supply.close_spare()


def open_source(env: EnvLike, kwargs: dict[str, Any] | None) -> Source:
    kwargs = dict(kwargs or {})
    if isinstance(env, str):
        return _named(env, kwargs)
    if isinstance(env, FiniteMDP | gym.Env) or is_vector_env(env):
        if kwargs:
            raise ValueError("env_kwargs are for making an environment, and this one is made already")
        return (
            Source(env._native.source(), Origin()) if isinstance(env, FiniteMDP) else python_source(Supply(given=env))
        )
    if callable(env):
        return python_source(Supply(factories=functools.partial(env, **kwargs)))
    if isinstance(env, list | tuple) and env and all(callable(make) for make in env):
        return python_source(Supply(factories=[functools.partial(make, **kwargs) for make in env]))
    raise TypeError(
        "env must be a name, a function or class that makes a gymnasium.Env, a list of such functions, "
        f"a gymnasium.Env, a gymnasium.vector.VectorEnv or a FiniteMDP, not {env!r}"
    )


def python_source(supply: Supply) -> Source:
    return Source(_native.Source.python(supply), Origin(supply))


def builtin_source(name: str, options: dict[str, Any]) -> Source:
    return Source(_native.Source.builtin(name, options), Origin(builtin=(name, options)))


def _named(name: str, kwargs: dict[str, Any]) -> Source:
    spec = gym.registry.get(name)
    if _native.is_native(name) and (spec is None or _is_original(spec, kwargs)):
        return builtin_source(name, {key: plain(key, value) for key, value in kwargs.items()})
    spec = find_spec(name)
    kwargs = _atari.preprocessing(spec, kwargs) or kwargs
    try:
        recordable = _recordable(kwargs)
    except TypeError:
        # Without its options, the name would stand for another task.
        return python_source(Supply(registered=(spec, kwargs)))
    return python_source(Supply(registered=(spec, kwargs), name={"name": name, "kwargs": recordable}))


def _recordable(value: Any) -> Any:
    """`value` as it can stand in a file, and come back with the same meaning."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _recordable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_recordable(item) for item in value]
    if value is None or type(value) in (bool, str) or (type(value) in (int, float) and abs(value) < 2**63):
        return value
    raise TypeError(value)


def _is_original(spec: registration.EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Whether the id still means the task that the built-in version is, or copies."""
    if spec.entry_point == _registration.ENTRY_POINT:
        is_same_task = spec.kwargs == {"name": spec.id}
    else:
        is_same_task = spec.entry_point == _CLASSIC_CONTROL.get(spec.id) and not (spec.kwargs or kwargs)
    limit = _native.Builtin(_native.Source.builtin(spec.id, {}), 1).spec["max_episode_steps"]
    return is_same_task and spec.max_episode_steps == limit and not spec.additional_wrappers
