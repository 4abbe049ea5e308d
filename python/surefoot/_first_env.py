"""The one environment that is made first, to learn the spaces and what the environment's code depends on."""

import threading
import time
from typing import Any

from surefoot import _env_record, _vector
from surefoot._borrowed import is_in_training, members
from surefoot._group import Group, Made, Options
from surefoot._reach import Reach
from surefoot._recipe import Recipe
from surefoot._script_state import ScriptState, can_be_sent
from surefoot._wrappers import layers


class FirstEnv:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._lock = recipe, threading.RLock()
        #: The environment itself and the seed that it was made with, until it becomes the first that trains.
        self._spare: tuple[Made, int] | None = None
        self.spec: dict[str, Any] = {}
        #: Where the search for the script's state starts, and what it has found.
        self.roots, self.reach = recipe.roots(), Reach(())
        self.versions: dict[str, str] = {}
        self.seconds = 0.0
        #: Whether the environments read nothing that a worker cannot be sent, and write nothing that all would see.
        self.suits_workers = False

    def take(self, seed: int) -> None:
        with self._lock:
            if self.spec:
                return
            given = self._recipe.given
            if given is None:
                self._make(seed)
            elif _vector.is_vector_env(given):
                self._study([given, *members(given)])
                self.spec = _vector.VectorGroup(given, Options()).spec
            else:
                self._study([given])
                self.spec = Group.borrowing([given], Options(), [{}]).spec

    def _make(self, seed: int) -> None:
        before, start = ScriptState(self.roots), time.monotonic()
        factories = self._recipe.factories(range(1), seed, None)
        group = Group(factories, 0, Options(seed=seed), [{}], is_kept=is_in_training)
        self.seconds, self._spare = time.monotonic() - start, (group.release(), seed)
        self._study([self._spare[0].env])
        self.suits_workers = not (before.has_changed() or self.reach.writes or self.reach.left_out)
        self.spec = group.spec
        # An id is made with the time limit, which is not known yet.
        if self._recipe.spec:
            self.close_spare()

    def _study(self, envs: list[Any]) -> None:
        stack = [layer for env in envs for layer in layers(env)]
        kinds = dict.fromkeys(map(type, stack))
        self.roots += [*kinds, *{getattr(getattr(stack[-1], "spec", None), "id", None)}]
        if self._recipe.given is not None:
            self.roots += [maker for layer in stack for maker in getattr(layer, "__dict__", {}).get("env_fns", ())]
        self.reach = Reach(self.roots, can_be_sent) if self._recipe.given is None else Reach(self.roots)
        held = [type(value).__module__ for value in getattr(stack[-1], "__dict__", {}).values()]
        simulators = [module for module in [*held, *self.reach.libraries] if module.startswith(_SIMULATORS)]
        self.versions = _env_record.versions([base.__module__ for kind in kinds for base in kind.__mro__] + simulators)

    def take_spare(self, seed: int) -> Made | None:
        with self._lock:
            if self._spare and self._spare[0].has_drawn and self._spare[1] != seed:
                self.close_spare()
            spare, self._spare = self._spare, None
            return spare and spare[0]

    def close_spare(self) -> None:
        with self._lock:
            spare, self._spare = self._spare, None
        if spare and not is_in_training(spare[0].env):
            spare[0].env.close()


#: Packages that decide how an environment behaves, though it inherits nothing from them.
_SIMULATORS = ("mujoco", "ale_py", "Box2D", "pybullet", "dm_control")
