"""What users may pass as an environment."""

import functools
import importlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs import registration

from surefoot import _native
from surefoot._supply import Supply
from surefoot._vector import is_vector_env

EnvLike: TypeAlias = (
    str
    | gym.Env[Any, Any]
    | gym.vector.VectorEnv[Any, Any, Any]
    | Callable[..., gym.Env[Any, Any]]
    | Sequence[Callable[..., gym.Env[Any, Any]]]
)


@dataclass(frozen=True)
class Source:
    native: _native.Source
    #: `None` for a built-in environment.
    supply: Supply | None = None

    def spec(self) -> dict[str, Any]:
        return self.supply.spec() if self.supply else _native.Builtin(self.native, 1).spec


def open_source(env: EnvLike, kwargs: dict[str, Any] | None) -> Source:
    kwargs = dict(kwargs or {})
    if isinstance(env, str):
        return _named(env, kwargs)
    if isinstance(env, gym.Env) or is_vector_env(env):
        if kwargs:
            raise ValueError("env_kwargs are for making an environment, and this one is made already")
        return _python(Supply(given=env))
    if callable(env):
        return _python(Supply(factories=functools.partial(env, **kwargs)))
    if isinstance(env, Sequence) and env and all(callable(make) for make in env):
        return _python(Supply(factories=[functools.partial(make, **kwargs) for make in env]))
    raise TypeError(
        "env must be a name, a function or class that makes a gymnasium.Env, a list of such functions, "
        f"a gymnasium.Env or a gymnasium.vector.VectorEnv, not {env!r}"
    )


def _python(supply: Supply) -> Source:
    return Source(_native.Source.python(supply), supply)


def _named(name: str, kwargs: dict[str, Any]) -> Source:
    if name in _native.builtin_names():
        builtin = functools.partial(_native.Source.builtin, name)
        if name not in gym.registry or (not kwargs and _is_original(gym.registry[name], builtin({}))):
            return Source(builtin(kwargs))
    try:
        recordable = json.loads(json.dumps(kwargs, allow_nan=False))
    except (TypeError, ValueError):
        # Without its options, the name would stand for another task.
        return _python(Supply(registered=(_find(name), kwargs)))
    return _python(Supply(registered=(_find(name), kwargs), name={"name": name, "kwargs": recordable}))


def _is_original(spec: registration.EnvSpec, builtin: _native.Source) -> bool:
    """Whether the id still means Gymnasium's own task, which the built-in version copies."""
    module, _, kind = str(spec.entry_point).partition(":")
    words = sorted(kind.removesuffix("Env").replace("_", "").lower())
    return (
        module.startswith("gymnasium.envs.classic_control.")
        and words == sorted(spec.name.lower())
        and spec.max_episode_steps == _native.Builtin(builtin, 1).spec["max_episode_steps"]
        and not (spec.kwargs or spec.additional_wrappers)
    )


def _find(name: str) -> registration.EnvSpec:
    module, _, env_id = name.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        namespace, base, version = registration.parse_env_id(env_id)
        latest = registration.find_highest_version(namespace, base) if version is None else version
        return gym.spec(registration.get_env_id(namespace, base, latest))
    except (ImportError, gym.error.Error) as error:
        raise ValueError(f"there is no environment {name!r}: {error}") from error
