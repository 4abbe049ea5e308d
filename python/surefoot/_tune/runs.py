"""Training and scoring one seed after another, from several threads."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from surefoot import _native
from surefoot._evaluation import evaluate
from surefoot._policy import load
from surefoot._seeds import run_seeds
from surefoot._sources import EnvLike, open_source

_EPISODES = 10
Item = TypeVar("Item")
Result = TypeVar("Result")


class Runs:
    def __init__(
        self,
        algorithm: str,
        env: EnvLike,
        env_kwargs: dict[str, Any] | None,
        steps: int,
        fixed: dict[str, Any],
        own: dict[str, Any],
    ) -> None:
        self._algorithm, self._env, self._env_kwargs, self._steps = algorithm, env, env_kwargs, steps
        self._fixed, self._own = fixed, own
        self._running: set[_native.Seeds] = set()
        self.stopped = threading.Event()
        #: How long each run has taken.
        self.seconds: list[float] = []

    def score(self, settings: dict[str, Any], seed: int, folder: Path) -> float:
        """The mean return of the trained policy, which is comparable whatever the settings were."""
        start, values = time.monotonic(), self._fixed | settings | {"out": str(folder)}
        with contextlib.closing(open_source(self._env, self._env_kwargs)) as source:
            group = _native.Seeds(self._algorithm, source.native, values, [seed], self._steps)
            self._running.add(group)
            try:
                if self.stopped.is_set():
                    raise KeyboardInterrupt
                run_seeds(group, source, self._own, None, False)
            finally:
                self._running.remove(group)
        policy = load(
            folder / f"seed-{seed}", **{name: self._own[name] for name in ("features", "policy") if name in self._own}
        )
        result = evaluate(policy, self._env, _EPISODES, seed, env_kwargs=self._env_kwargs).mean
        self.seconds.append(time.monotonic() - start)
        return result

    def each(self, work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
        """Whatever ends the wait, such as Ctrl-C, stops every run."""
        with ThreadPoolExecutor(threads) as pool:
            try:
                return list(pool.map(work, items))
            except BaseException:
                self.stopped.set()
                for group in list(self._running):
                    group.cancel()
                raise
