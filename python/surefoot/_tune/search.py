"""An Optuna study in SQLite, which a later search goes on with."""

import contextlib
import json
import os
import sqlite3
import statistics
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from surefoot import _native
from surefoot._tune.runs import Runs
from surefoot._tune.space import Space, suggest

#: If this many trials fail before any is complete, the fault is not in the settings.
_MAX_EARLY_FAILURES = 3


@contextlib.contextmanager
def open_study(folder: Path, identity: dict[str, Any]) -> Iterator[optuna.Study]:
    """Holds the folder's study, if it is new or about the same `identity`."""
    folder.mkdir(parents=True, exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        lock = _native.Lock(folder)
    except OSError as error:
        # The system's own errors have a number, and say what is wrong themselves.
        raise error if error.errno else OSError(f"{folder}: another search is writing to this folder") from None
    with contextlib.closing(lock):
        # The folder is locked and the threads take turns, so SQLite needs no locks, which some file systems lack.
        uri = f"file:{urllib.parse.quote(os.fsencode(folder.absolute() / 'study.db'), safe='')}?nolock=1"
        engine = {"creator": lambda: sqlite3.connect(uri, uri=True, check_same_thread=False)}
        storage = optuna.storages.RDBStorage("sqlite:///study.db", engine_kwargs=engine)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=4)
        study = optuna.create_study(
            storage=storage, study_name="surefoot", direction="maximize", pruner=pruner, load_if_exists=True
        )
        known, identity = study.user_attrs.get("identity"), json.loads(json.dumps(identity))
        if differing := [key for key in identity if known and known.get(key) != identity[key]]:
            raise ValueError(f"{folder} holds a study with another {differing[0]}: choose another folder as out")
        study.set_user_attr("identity", identity)
        # Seeded by its length, so that a restart does not draw the first trials again.
        study.sampler = optuna.samplers.TPESampler(seed=len(study.trials))
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(trial.number, state=TrialState.FAIL)
        yield study


def finished(study: optuna.Study) -> int:
    return len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED]))


class Search:
    def __init__(
        self, study: optuna.Study, runs: Runs, space: Space, counts: set[str], seeds: range, folder: Path
    ) -> None:
        self._study, self._runs, self._space, self._counts, self._seeds, self._folder = (
            study,
            runs,
            space,
            counts,
            seeds,
            folder,
        )
        self._turn, self._begun, self._failures = threading.Lock(), finished(study), 0

    def work(self, goes_on: Callable[[int], bool], verbose: bool) -> None:
        """Runs trials as long as `goes_on(trials begun)`. Several threads may do so."""
        while not self._runs.stopped.is_set():
            with self._turn:
                if not goes_on(self._begun):
                    return
                self._begun += 1
                trial = self._study.ask()
                settings = {
                    name: suggest(trial, name, entry, name in self._counts) for name, entry in self._space.items()
                }
                trial.set_user_attr("settings", settings)
            outcome = self._try(trial, settings)
            if verbose:
                print(f"Trial {trial.number}: {outcome}", file=sys.stderr)

    def _try(self, trial: optuna.Trial, settings: dict[str, Any]) -> str:
        scores, folder = [], self._folder / f"trial-{trial.number}"
        # A study that was deleted may have left a trial of the same number.
        _native.remove_runs(folder)
        for seed in self._seeds:
            try:
                scores.append(self._runs.score(settings, seed, folder))
            except (_native.SurefootError, ValueError) as error:
                return self._fail(trial, error)
            with self._turn:
                trial.report(mean := statistics.fmean(scores), len(scores))
                if seed != self._seeds[-1] and trial.should_prune():
                    self._study.tell(trial, state=TrialState.PRUNED)
                    return f"{mean:.4g}, pruned after {len(scores)} seed(s)"
        with self._turn:
            self._study.tell(trial, mean)
            return f"{mean:.4g} (the best is {self._study.best_value:.4g})"

    def _fail(self, trial: optuna.Trial, error: Exception) -> str:
        with self._turn:
            self._study.tell(trial, state=TrialState.FAIL)
            self._failures += 1
            if self._failures >= _MAX_EARLY_FAILURES and not finished(self._study):
                self._runs.stopped.set()
                raise error
        return f"failed: {error}"
