"""Python environments as Rust asks for them: in this process, in workers, or for evaluation."""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec

from surefoot import _atari, _env_record, _native, _sharing, _tables, _vector
from surefoot._borrowed import BorrowedEnv, is_in_training, members, protect_training
from surefoot._changes import Task, describe, merge
from surefoot._first_env import FirstEnv
from surefoot._group import Facts, Group, Options
from surefoot._native import SurefootError
from surefoot._own_vector import OwnVector
from surefoot._process import ProcessConnection
from surefoot._reach import Reach
from surefoot._recipe import Recipe
from surefoot._remote_worker import RemoteWorker, describe_shard
from surefoot._script_state import ScriptCopy, ScriptState
from surefoot._streams import keeping_spare_normal
from surefoot._worker_host import Request
from surefoot._wrappers import refuse_normalized_observations

_SETTINGS = ("action_masking", "info_keys", "restart_crashed", "step_timeout", "terminal_on_life_loss")


class GymSource:
    """The environments of a `recipe`. Each run gets a source of its own from `for_run`."""

    def __init__(self, recipe: Recipe, first_env: FirstEnv | None = None) -> None:
        self._recipe, self._first_env = recipe, first_env or FirstEnv(recipe)
        self.renewable = recipe.given is None
        self._kwargs = _env_record.record_options(recipe.kwargs)
        self.name = recipe.name and {"name": recipe.name, "kwargs": self._kwargs}
        self.defaults: dict[str, int] = dict(_atari.DEFAULTS) if recipe.is_atari else {}
        if not self.renewable:
            self.defaults["n_envs"] = _vector.count(recipe.given) if _vector.is_vector_env(recipe.given) else 1
        elif recipe.listed:
            self.defaults["n_envs"] = len(recipe.listed)
        #: The last source that `for_run` has made.
        self.latest: GymSource | None = None
        self.task = Task()
        self._options, self._is_for_run, self._is_resumed = Options(), False, False
        self._versions: dict[str, str] = {}
        self._scores_periodically, self._is_varied = False, False
        self._open: list[Group | OwnVector | RemoteWorker] = []
        #: The place in `_open` of each environment.
        self._places: list[int] = []
        self._script: ScriptState | None = None
        self._borrowed_envs: list[BorrowedEnv] = []
        self._publish()

    def for_run(self, seed: int, earlier: dict[str, Any] | None) -> "GymSource | None":
        """The source of the run with this `seed`, and this record if it resumes. `None` if this is one already."""
        if self._is_for_run:
            return None
        run = self.latest = GymSource(self._recipe, self._first_env)
        run._is_for_run, run._options = True, Options(seed=seed)
        if earlier is not None:
            run._is_resumed, run._versions, run.task = True, earlier["versions"], Task(bytes(earlier["task"]))
            # Without versions the folder is from 0.1.0, which did not record the options of a class.
            is_known = bool(self.renewable and earlier["versions"]) or self.name is not None
            before = _env_record.record_options(
                _env_record.read_options(_env_record.without_objects(earlier["kwargs"]))
            )
            now = _env_record.without_objects(self._kwargs)
            if is_known and (new := {name for name in now if name not in before or now[name] != before[name]}):
                run.task.forget(new)
                run._options = replace(run._options, new_options=new)
        run._publish()
        return run

    def _publish(self) -> None:
        """Brings the attributes that Rust reads up to date."""
        self.record = {"kwargs": self._kwargs, "versions": self._first_env.versions, "task": list(self.task.to_bytes())}
        count = len(self._recipe.listed) or self._options.n_envs
        is_varied = len(set(map(id, self._recipe.listed))) > 1 or self._is_varied or self.task.differs_among(count)
        self.variants = count if is_varied else 1

    def configure(self, settings: dict[str, Any]) -> None:
        if self.defaults.get("n_envs", settings["n_envs"]) != settings["n_envs"]:
            raise ValueError(
                f"n_envs is {settings['n_envs']}, but what was passed is {self.defaults['n_envs']} environment(s): "
                "for more, pass a name, or a function or class that makes one"
            )
        if settings["terminal_on_life_loss"] and _vector.is_vector_env(self._recipe.given):
            raise ValueError("terminal_on_life_loss needs single environments, not a vector environment")
        wanting = [name for name in ("workers", "ray", "restart_crashed", "step_timeout") if settings[name]]
        if wanting and not self.renewable:
            raise ValueError(
                f"{wanting[0]} needs to make environments: pass a name, or a function or class that makes one"
            )
        self._first_env.take(self._options.seed)
        self._scores_periodically = settings["eval_freq"] is not None
        self._options = replace(
            self._options,
            **{name: settings[name] for name in (*_SETTINGS, "n_envs", "max_episode_steps")},
            trains=True,
            usual_seconds=self._first_env.seconds,
        )
        now = self._first_env.versions
        changed = [
            f"{name} {old} (now {now[name]})" for name, old in self._versions.items() if now.get(name, old) != old
        ]
        if changed:
            _tell(f"the run began with {' and '.join(changed)}, so its environment may now behave differently")

    def _group(self, indices: range, options: Options, renders: bool = False) -> Group:
        factories = self._recipe.factories(indices, options.seed, options.max_episode_steps, renders)
        spare = self._first_env.take_spare(options.seed) if indices[0] == 0 and options.trains else None
        return Group(factories, indices[0], options, self._changes(indices), spare=spare, is_kept=is_in_training)

    def _changes(self, indices: range) -> list[Any]:
        return [self.task.of(index) for index in indices]

    def _borrow(self, options: Options) -> Group | OwnVector:
        if _vector.is_vector_env(given := self._recipe.given):
            return OwnVector(given, options)
        return Group.borrowing([given], options, self._changes(range(1)))

    def suits_workers(self) -> bool:
        self._first_env.take(self._options.seed)
        return self._first_env.suits_workers

    @contextlib.contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        script = ScriptState(self._first_env.roots)
        try:
            yield
        finally:
            if script.has_changed():
                script.undo()
                self._first_env.suits_workers = False

    def probe(self) -> Group:
        """One environment to time. Once it is closed, `suits_workers` knows what it did to the script's state."""
        watching = contextlib.ExitStack()
        watching.enter_context(self._leaving_no_trace())
        group = self._group(range(1), self._options)
        group.undo.push(watching)
        return group

    def close_spare(self) -> None:
        self._first_env.close_spare()

    def open(self, first: int, count: int) -> Group | OwnVector:
        given = self._recipe.given
        if self.renewable:
            group: Group | OwnVector = self._group(range(first, first + count), self._options)
        else:
            protect_training([given], [], forever=True)
            group = self._borrow(self._options)
        simulators = self._first_env.reach.objects
        # Anything else is out of the user's hands, or would have been refused as shared.
        if self._options.n_envs == 1 or not self.renewable or any(isinstance(held, gym.Env) for held in simulators):
            for env in group.envs if isinstance(group, Group) else [given]:
                self._borrowed_envs.append(BorrowedEnv(env, simulators if self._options.n_envs == 1 else []))
                group.undo.callback(self._borrowed_envs[-1].end)
        self.adopt([group], [count])
        return group

    def open_for_evaluation(self, count: int, limit: int | None, renders: bool) -> Group | OwnVector:
        """One environment, or one of each variant if `count` allows that."""
        own, variants = self._options, self.variants
        options = Options(
            action_masking=own.action_masking,
            max_episode_steps=limit,
            seed=own.seed,
            usual_seconds=own.usual_seconds,
            has_twins=bool(self._open),
        )
        if not self.renewable:
            restore = protect_training([self._recipe.given], [])
            group = self._borrow(options)
        else:
            group = self._group(range(variants if count >= variants else 1), options, renders)
            if self._open and any(map(is_in_training, group.envs)):
                group.close()
                raise _sharing.same_object()
            simulators = [] if self._open else Reach([*self._recipe.roots(), type(group.envs[0].unwrapped)]).objects
            restore = protect_training(group.envs, simulators)
        group.undo.callback(restore)
        return group

    def recipe(self, shard: dict[str, Any], features: object) -> bytes:
        """What another process needs to collect from `shard`, with the script and the task as they are now."""
        self._script = self._script or ScriptState([*self._first_env.roots, getattr(features, "_function", None)])
        indices, options = range(shard["first"], shard["first"] + shard["count"]), self._options
        factories = self._recipe.factories(indices, options.seed, options.max_episode_steps)
        packed = self._script.pack((factories, self._changes(indices), features))
        return pickled((packed, shard, replace(options, has_twins=options.n_envs > 1), None))

    def remake(self) -> Callable[[], "GymSource"]:
        """What another process needs to have this gym_source."""
        self._first_env.take(0)
        self.close_spare()
        return functools.partial(_unpack, ScriptState(self._first_env.roots).pack(self._recipe))

    def adopt(self, holders: Sequence[Group | OwnVector | RemoteWorker], counts: Sequence[int] = ()) -> None:
        """Takes on what holds training environments, and checks them once all are there."""
        n_envs, parts = self._options.n_envs, len(holders)
        for part, holder in enumerate(holders):
            count = counts[part] if counts else (part + 1) * n_envs // parts - part * n_envs // parts
            self._places += [len(self._open)] * count
            self._open.append(holder)
        if len(self._places) == n_envs:
            try:
                self._check()
            except BaseException:
                for holder in holders:
                    holder.close()
                raise

    def _check(self) -> None:
        if isinstance(vector := self._open[0], OwnVector):
            normalizes = vector.normalizes_observations()
        else:
            facts: list[Facts] = self._ask_all(methodcaller("facts"))
            normalizes = any(fact.normalizes_observations for fact in facts)
            self._is_varied = len({fact.drawn for fact in facts}) > 1
            if lost := sorted({describe(path) for fact in facts for path in fact.lost}):
                _tell(f"the run had changed {', '.join(lost)} in a way that files do not hold: make that change again")
        self._publish()
        if normalizes and not self._is_resumed:
            raise refuse_normalized_observations()
        if self._first_env.reach.may_share:
            self._check_sharing()

    def _check_sharing(self) -> None:
        count, copies = self._options.n_envs, "the copies of the environment"
        places: list[tuple[Any, int]]
        with contextlib.ExitStack() as stack:
            if inside := members(self._recipe.given):
                group = Group.borrowing(inside, Options(), [{}] * len(inside))
                places = [(group, index) for index in range(count)]
            elif self.renewable:
                places = [(self._open[place], index) for index, place in enumerate(self._places)]
            else:
                return
            # The last two of one kind are in one process, unless each has its own.
            places = places if self._recipe.listed or inside else places[-2:]
            if count == 1 and self._scores_periodically:
                twin = self.open_for_evaluation(1, self._options.max_episode_steps, False)
                stack.callback(twin.close)
                places, copies = [*places, (twin, 0)], "the environment and its copy for periodic evaluation"

            def play(holder: Any, index: int, seed: int | None) -> Any:
                return self._ask(holder, methodcaller("play", index, seed))[0]

            def rewind() -> None:
                for holder, index in places:
                    self._ask(holder, methodcaller("rewind", index))

            stack.callback(rewind)
            plays = [functools.partial(play, *place) for place in places]
            for index in range(len(plays) if len(plays) > 2 else len(plays) - 1):
                others = plays[:index] + plays[index + 1 :]
                if _sharing.is_disturbed(plays[index], others, rewind, self._first_env.reach.shares_random):
                    raise _sharing.refusal(copies)

    def _start_worker(self, shard: dict[str, Any], features: object) -> RemoteWorker:
        def connect(generation: int) -> ProcessConnection:
            return ProcessConnection(self.recipe(shard, features), generation, self._options.step_timeout)

        return RemoteWorker(f"the worker of {describe_shard(shard)}", connect, restarts=self._options.restart_crashed)

    def start_workers(
        self, shards: list[dict[str, Any]], features: object, optional: bool
    ) -> list[RemoteWorker] | None:
        """A started worker per shard. If they are `optional` and cannot be had, `None`."""
        workers: list[RemoteWorker] = []
        self.close_spare()
        try:
            for shard in shards:
                workers.append(self._start_worker(shard, features))
            for worker in workers:
                worker.result()
        except BaseException as error:
            self._script = None
            for worker in workers:
                worker.close()
            if optional and isinstance(error, SurefootError | ValueError | OSError):
                return None
            raise
        self.adopt(workers)
        return workers

    def spec(self) -> dict[str, Any]:
        """The spaces. Whoever asks has to `close_spare` if no training follows."""
        self._first_env.take(self._options.seed)
        self._publish()
        return self._first_env.spec

    def finite_mdp(self) -> _native.Mdp:
        with contextlib.closing(self._group(range(1), self._options)) as group:
            return _tables.from_toy_text(group.envs[0], 0.99, None)

    def _ask(self, holder: Any, action: Callable[[Group], list[Any]], update: bytes | None = None) -> list[Any]:
        if isinstance(holder, Group | OwnVector) or self._script is None:
            return list(holder.apply(action))
        return Request(action, update, self._script.known).answer_of(holder)

    def _ask_all(self, action: Callable[[Group], list[Any]]) -> list[Any]:
        return [result for holder in self._open for result in self._ask(holder, action)]

    def _refresh(self) -> None:
        if self._script and (update := self._script.update()):
            for holder in self._open:
                self._ask(holder, methodcaller("read", None), update)

    @contextlib.contextmanager
    def training(self, start_over: Callable[[], object]) -> Iterator[None]:
        """To be entered whenever the user's code hands over to training, since it may have changed anything."""
        self._refresh()
        with keeping_spare_normal(), contextlib.ExitStack() as stack:
            for borrowed in self._borrowed_envs:
                stack.enter_context(borrowed.training(start_over))
            yield

    def read(self, name: str) -> list[Any]:
        self._refresh()
        return self._ask_all(methodcaller("read", name))

    def change(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> list[Any]:
        """Calls the method `name` of each training environment, or without `kwargs` assigns to that attribute."""
        self._refresh()
        results: list[Any] = []
        with contextlib.ExitStack() as stack:
            for borrowed in self._borrowed_envs:
                stack.enter_context(borrowed.excusing())
            for holder in self._open:
                own, changes, error = self._ask(holder, methodcaller("change", name, args, kwargs))
                for index, newer in enumerate(changes, len(results)):
                    merge(self.task.of(index), newer)
                self._publish()
                if error:
                    raise error
                results += own
        return results

    def close_given(self) -> None:
        if self._recipe.given is not None:
            self._recipe.given.close()


def _tell(notice: str) -> None:
    warnings.warn(notice, stacklevel=2)


def _unpack(packed: bytes) -> GymSource:
    return GymSource(ScriptCopy(packed).payload)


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
