"""Python environments as Rust asks for them: in this process, in workers, or for evaluation."""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec

from surefoot import _atari, _native, _tables, _vector
from surefoot._group import Env, Factory, Group, Options
from surefoot._native import SurefootError
from surefoot._workers import Worker

if TYPE_CHECKING:
    from surefoot._ray.actors import Actor


class Supply:
    """One of: a registered environment, one function for all, a function for each, or the user's own object."""

    def __init__(
        self,
        *,
        registered: tuple[EnvSpec, dict[str, Any]] | None = None,
        factories: Factory | Sequence[Factory] = (),
        given: Any = None,
        name: dict[str, Any] | None = None,
    ) -> None:
        self._registered, self._factories, self._given = registered, factories, given
        self.name, self.renewable = name, given is None
        self._is_atari = registered is not None and _atari.preprocessing(*registered) is not None
        self.defaults: dict[str, int] = dict(_atari.DEFAULTS) if self._is_atari else {}
        if given is not None:
            self.defaults["n_envs"] = _vector.count(given) if _vector.is_vector_env(given) else 1
        elif isinstance(factories, Sequence) and factories:
            self.defaults["n_envs"] = len(factories)
        self._options = Options()
        self._max_episode_steps: int | None = None
        self._spec: dict[str, Any] | None = None
        #: The environment that was made to learn the spaces, until it becomes the first that trains.
        self._spare: Env | None = None
        self._open: list[Group | _vector.VectorGroup | Worker | Actor] = []

    def configure(self, settings: dict[str, Any]) -> None:
        self._options = Options(**{field.name: settings[field.name] for field in fields(Options)})
        self._max_episode_steps = settings["max_episode_steps"]
        if self.defaults.get("n_envs", settings["n_envs"]) != settings["n_envs"]:
            raise ValueError(
                f"n_envs is {settings['n_envs']}, but what was passed is {self.defaults['n_envs']} environment(s): "
                "for more, pass a name, or a function or class that makes one"
            )
        if settings["terminal_on_life_loss"] and _vector.is_vector_env(self._given):
            raise ValueError("terminal_on_life_loss needs single environments, not a vector environment")
        wanting = [name for name in ("workers", "ray", "restart_crashed", "step_timeout") if settings[name]]
        if wanting and not self.renewable:
            raise ValueError(
                f"{wanting[0]} needs to make environments: pass a name, or a function or class that makes one"
            )

    def _factory(self, index: int, max_episode_steps: int | None) -> Factory:
        if self._registered:
            spec, kwargs = self._registered
            if self._is_atari:
                return functools.partial(_atari.Atari, spec, **kwargs)
            limit = {} if max_episode_steps is None else {"max_episode_steps": max_episode_steps}
            # Rust checks every step, and with clearer messages than Gymnasium's checker.
            return functools.partial(gym.make, spec, **{"disable_env_checker": True, **kwargs, **limit})
        return self._factories[index] if isinstance(self._factories, Sequence) else self._factories

    def _share(self, first: int, count: int) -> list[Factory]:
        return [self._factory(index, self._max_episode_steps) for index in range(first, first + count)]

    def _borrow(self, options: Options) -> Group | _vector.VectorGroup:
        if _vector.is_vector_env(self._given):
            return _vector.VectorGroup(self._given, options)
        return Group([lambda: self._given], 0, options, borrowed=True)

    def probe(self, first: int, count: int) -> Group:
        factories = self._share(first, count)
        if first == 0:
            factories[0] = functools.partial(self._spare_or_new, factories[0])
        return Group(factories, first, self._options)

    def _spare_or_new(self, make: Factory) -> Env:
        spare, self._spare = self._spare, None
        return make() if spare is None else spare

    def close_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare is not None:
            spare.close()

    def open(self, first: int, count: int) -> Group | _vector.VectorGroup:
        group = self.probe(first, count) if self.renewable else self._borrow(self._options)
        self._open.append(group)
        return group

    def open_for_evaluation(self, max_episode_steps: int | None) -> Group | _vector.VectorGroup:
        options = Options(action_masking=self._options.action_masking)
        return Group([self._factory(0, max_episode_steps)], 0, options) if self.renewable else self._borrow(options)

    def open_for_video(self, max_episode_steps: int | None) -> Group | _vector.VectorGroup:
        options = Options(action_masking=self._options.action_masking)
        if not self.renewable:
            return self._borrow(options)
        make: Callable[..., Env] = self._factory(0, max_episode_steps)
        if self._registered or "render_mode" in inspect.signature(make).parameters:
            make = functools.partial(make, render_mode="rgb_array")
        return Group([make], 0, options)

    def recipe(self, share: dict[str, Any], features: object) -> bytes:
        """What another process needs to collect from `share`."""
        return pickled((self._share(share["first"], share["count"]), share, self._options, features))

    def remake(self) -> Callable[[], "Supply"]:
        """What another process needs to have this supply."""
        return functools.partial(Supply, registered=self._registered, factories=self._factories, name=self.name)

    def adopt(self, workers: Sequence["Worker | Actor"]) -> None:
        self._open += workers

    def start_workers(self, shares: list[dict[str, Any]], features: object, optional: bool) -> list[Worker] | None:
        """A started worker per share. If they are `optional` and cannot be had, `None`."""
        workers: list[Worker] = []
        self.close_spare()
        try:
            for share in shares:
                workers.append(Worker(self.recipe(share, features), share, self._options))
            for worker in workers:
                worker.result()
        except BaseException as error:
            for worker in workers:
                worker.close()
            if optional and isinstance(error, SurefootError | ValueError | OSError):
                return None
            raise
        self.adopt(workers)
        return workers

    def spec(self) -> dict[str, Any]:
        """The spaces. Whoever asks has to `close_spare` if no training follows."""
        if self._spec is None:
            group = self.open_for_evaluation(None)
            self._spec = group.spec
            if isinstance(group, Group) and self._factories:
                self._spare = group.envs.pop()
            elif isinstance(group, Group):
                group.close()
        return self._spec

    def finite_mdp(self) -> _native.Mdp:
        with contextlib.closing(self.probe(0, 1)) as group:
            return _tables.from_toy_text(group.envs[0], 0.99, None)

    def apply(self, action: Callable[[Env], Any]) -> list[Any]:
        """The results of `action` on each training environment, wherever it lives."""
        return [result for holder in self._open for result in holder.apply(action)]

    def close_given(self) -> None:
        if self._given is not None:
            self._given.close()


def pickled(recipe: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(recipe))
    except Exception as error:
        raise ValueError(f"the environment cannot be sent to a worker ({error}): use workers=0") from error


def find_spec(name: str) -> EnvSpec:
    module, _, env_id = name.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        _atari.register(env_id)
        namespace, base, version = registration.parse_env_id(env_id)
        latest = registration.find_highest_version(namespace, base) if version is None else version
        return gym.spec(registration.get_env_id(namespace, base, latest))
    except (ImportError, gym.error.Error) as error:
        raise ValueError(f"there is no environment {name!r}: {error}") from error
