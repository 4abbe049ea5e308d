"""What users may pass as an environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs import registration

from surefoot import _atari, _env_record, _native, _registration
from surefoot._arguments import plain
from surefoot._gym_source import GymSource, find_spec
from surefoot._mdp import FiniteMDP
from surefoot._policy import PathLike
from surefoot._recipe import Recipe
from surefoot._sb3.vec_env import VecEnvAdapter, is_vec_env
from surefoot._vector import is_vector_env
from surefoot._wrappers import refuse_old_gym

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
    gym_source: GymSource | None = None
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
        self.native, self.origin, self.gym_source = native.with_cluster(origin.connect), origin, origin.gym_source

    def spec(self) -> dict[str, Any]:
        return self.gym_source.spec() if self.gym_source else _native.Builtin(self.native, 1).spec

    def close(self) -> None:
        """Closes what was made only to learn the spaces."""
        if self.gym_source:
            self.gym_source.close_spare()


def open_source(env: EnvLike, kwargs: dict[str, Any] | None) -> Source:
    kwargs = _env_record.read_options(dict(kwargs or {}))
    if isinstance(env, str):
        return _named(env, kwargs)
    refuse_old_gym(env)
    if is_vec_env(env):
        env = VecEnvAdapter(env)
    if isinstance(env, FiniteMDP | gym.Env) or is_vector_env(env):
        if kwargs:
            raise ValueError("env_kwargs are for making an environment, and this one is made already")
        if isinstance(env, FiniteMDP):
            return Source(env._native.source(), Origin())
        return python_source(GymSource(Recipe(given=env)))
    if callable(env) or (isinstance(env, list | tuple) and env and all(callable(make) for make in env)):
        return python_source(GymSource(Recipe(makers=env, kwargs=kwargs)))
    raise TypeError(
        "env must be a name, a function or class that makes a gymnasium.Env, a list of such functions, "
        f"a gymnasium.Env, a gymnasium.vector.VectorEnv, SB3's VecEnv or a FiniteMDP, not {env!r}"
    )


def reopen_source(
    folder: PathLike,
    choose: Callable[[str | None], tuple[str, dict[str, Any]]],
    env: EnvLike | None,
    kwargs: dict[str, Any] | None,
) -> Source:
    """The source of the run or group in `folder`, with the options that it had and `kwargs` on top of them."""
    recorded: dict[str, Any] = {}
    if env is None or isinstance(env, str):
        env, recorded = choose(env)
    elif callable(env) or isinstance(env, list | tuple):
        recorded = _native.Source.recorded_options(folder)
        for make in filter(callable, env if isinstance(env, list | tuple) else [env]):
            recorded = _env_record.accepted(recorded, make)
    return open_source(env, recorded | (kwargs or {}))


def python_source(gym_source: GymSource) -> Source:
    return Source(_native.Source.python(gym_source, lambda run: python_source(run).native), Origin(gym_source))


def builtin_source(name: str, options: dict[str, Any]) -> Source:
    return Source(_native.Source.builtin(name, options), Origin(builtin=(name, options)))


def _named(name: str, kwargs: dict[str, Any]) -> Source:
    spec = gym.registry.get(name)
    if _native.is_native(name) and (spec is None or _is_original(spec, kwargs)):
        return builtin_source(name, {key: plain(key, value) for key, value in kwargs.items()})
    spec = find_spec(name)
    kwargs = _atari.preprocessing(spec, kwargs) or kwargs
    return python_source(GymSource(Recipe(spec=spec, kwargs=kwargs, name=name)))


def _is_original(spec: registration.EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Whether the id still means the task that the built-in version is, or copies."""
    if spec.entry_point == _registration.ENTRY_POINT:
        is_same_task = spec.kwargs == {"name": spec.id}
    else:
        is_same_task = spec.entry_point == _CLASSIC_CONTROL.get(spec.id) and not (spec.kwargs or kwargs)
    limit = _native.Builtin(_native.Source.builtin(spec.id, {}), 1).spec["max_episode_steps"]
    return is_same_task and spec.max_episode_steps == limit and not spec.additional_wrappers
