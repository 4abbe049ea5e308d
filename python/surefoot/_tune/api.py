"""`tune`: search, and then measure the winner again."""

import contextlib
import json
import math
import re
import statistics
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefoot import _native
from surefoot._arguments import whole
from surefoot._policy import PathLike
from surefoot._report import report
from surefoot._seeds import AlgorithmLike, name_of
from surefoot._signals import stop_on_sigterm
from surefoot._sources import EnvLike, Source, open_source
from surefoot._tune.runs import Runs
from surefoot._tune.space import Space, extremes, read_space, usual_space
from surefoot._user_code import split

_USUAL_TRIALS = 50
#: How far from the trials' seeds the fresh ones start.
_FRESH_OFFSET = 1_000_000
#: Settings of how a run is carried out, which belong neither to a study nor to its result.
_INCIDENTAL = ("threads", "workers", "ray")


@dataclass(frozen=True, repr=False)
class Tuning:
    """The best trial's settings, and how they did beside the defaults on seeds that the search never saw."""

    settings: dict[str, Any]
    #: The config file with them, for `surefoot train --config`.
    config: str
    trials: int
    #: The best trial's own score, which luck has raised.
    search_score: float
    #: On each fresh seed, and the interquartile mean as a `value` with its `interval`.
    tuned_scores: list[float]
    default_scores: list[float]
    tuned: dict[str, Any]
    default: dict[str, Any]
    #: That a tuned seed beats a default one.
    probability: dict[str, Any]

    @property
    def is_better(self) -> bool:
        """Whether the fresh seeds leave no doubt."""
        return self.probability["interval"] is not None and self.probability["interval"][0] > 0.5

    def __repr__(self) -> str:
        def show(estimate: dict[str, Any]) -> str:
            interval = " ({:.4g} to {:.4g})".format(*estimate["interval"]) if estimate["interval"] else ""
            return f"{estimate['value']:.4g}{interval}"

        doubt = "These seeds show no clear gain" if self.probability["interval"] else "Too few seeds for a verdict"
        verdict, fresh = "It is better" if self.is_better else doubt, len(self.tuned_scores)
        return "\n".join(
            [
                f"The best of {self.trials} trials scored {self.search_score:.4g} in the search, with:",
                *(f"  {name} = {json.dumps(value)}" for name, value in self.settings.items()),
                f"On {fresh} fresh seeds it scores {show(self.tuned)}, and the defaults {show(self.default)}.",
                f"It beats them with probability {show(self.probability)}. {verdict}.",
                f"The config file is {self.config}",
            ]
        )


def tune(
    algorithm: AlgorithmLike,
    env: EnvLike,
    *,
    steps: float | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    trial_seeds: int = 3,
    fresh_seeds: int = 10,
    space: PathLike | Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Tuning:
    """Searches until the study in `out` has `trials` trials, or in time to be done after `minutes`.

    Settings that are passed stay fixed. The same call goes on with the same study.
    """
    start, (fixed, own) = time.monotonic(), split(settings)
    try:
        from surefoot._tune.search import Search, finished, open_study
    except ImportError as error:
        raise ValueError(f'tune needs Optuna ({error}): pip install "surefoot[tune]"') from error
    if minutes is not None and not 0 < minutes < math.inf:
        raise ValueError(f"minutes must be above 0, not {minutes}")
    if fixed.pop("overwrite", False):
        raise ValueError("a search goes on with the study in out and cannot overwrite it: choose another folder")
    most = whole("trials", trials, 1) if trials is not None else math.inf if minutes else _USUAL_TRIALS
    first = fixed.pop("seed", 0)
    seeds = range(first, first + whole("trial_seeds", trial_seeds, 1))
    fresh = range(seeds.stop + _FRESH_OFFSET, seeds.stop + _FRESH_OFFSET + whole("fresh_seeds", fresh_seeds, 1))
    with contextlib.closing(open_source(env, env_kwargs)) as source:
        name, config, usual_steps = source.native.resolve(name_of(algorithm), fixed)
        searched, counts = _checked_space(source, name, config, fixed, read_space(space))
        threads, placement = _arrangement(source, config)
    total = usual_steps if steps is None else whole("steps", steps, 1)
    lasting = {key: value for key, value in fixed.items() if key not in _INCIDENTAL}
    label = re.sub(r"\W", "-", env) if isinstance(env, str) else "own"
    folder = Path(out) if out is not None else Path("runs", f"tune-{name}-{label}")
    identity = {"task": source.native.config_text(name, total, lasting), "space": searched, "set of seeds": list(seeds)}
    runs = Runs(name, env, env_kwargs, total, fixed | placement, own)

    def goes_on(begun: int) -> bool:
        # What is under way has to end too, and then the fresh seeds have to run.
        left = (len(seeds) + math.ceil(2 * len(fresh) / threads)) * statistics.fmean(runs.seconds or [0])
        return begun < most and (not begun or minutes is None or time.monotonic() - start + left < 60 * minutes)

    with stop_on_sigterm(), open_study(folder, identity) as study:
        search = Search(study, runs, searched, counts, seeds, folder / "trials")
        runs.each(lambda _: search.work(goes_on, verbose), range(threads), threads)
        if not finished(study):
            raise _native.SurefootError("every trial failed")
        best, path = study.best_trial.user_attrs["settings"], folder / "best.toml"
        _native.replace_file(path, source.native.config_text(name, total, lasting | best).encode())
        for part in ("tuned", "defaults"):
            _native.remove_runs(folder / part)
        if verbose:
            print(f"Measuring the winner and the defaults on {len(fresh)} fresh seeds", file=sys.stderr)
        jobs: list[tuple[dict[str, Any], int, Path]] = [
            (values, seed, folder / part) for part, values in (("tuned", best), ("defaults", {})) for seed in fresh
        ]
        scores = runs.each(lambda job: runs.score(*job), jobs, threads)
        for part in ("tuned", "defaults"):
            report(folder / part)
        report([folder / "tuned", folder / "defaults"], folder / "report.html")
        tuned, default = scores[: len(fresh)], scores[len(fresh) :]
        return Tuning(
            best, str(path), finished(study), study.best_value, tuned, default, *_native.compare(tuned, default)
        )


def _checked_space(
    source: Source, name: str, config: dict[str, Any], fixed: dict[str, Any], changes: Space
) -> tuple[Space, set[str]]:
    """The space, and those of its settings that are whole numbers. A value that no run would take is refused now."""
    if both := set(changes) & set(fixed):
        raise ValueError(f"{both.pop()} is both fixed and in the search space")
    if idle := set(changes) & {*_INCIDENTAL, "seed", "out", "overwrite"}:
        raise ValueError(f"{idle.pop()} is set by the search itself, and cannot be in its space")
    for key in changes:
        if not changes[key] and key not in config:
            raise ValueError(f"{key} is left out of the search, but {name} has no such setting")
    usual = usual_space(config, "'box'" in repr(source.spec()["action_space"]))
    space, counts = {key: entry for key, entry in (usual | changes).items() if entry and key not in fixed}, set()
    for key, entry in space.items():
        for value in extremes(entry):
            if isinstance(source.native.resolve(name, fixed | {key: value})[1][key], int):
                counts.add(key)
    if not space:
        raise ValueError("there is nothing to search: every setting is fixed")
    return space, counts


def _arrangement(source: Source, config: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """How many runs go side by side, and the settings that give each its own core."""
    if config["ray"]:
        return vars(source.origin.connect(config["ray"]))["cores"], {}
    if config.get("asynchronous") or config["threads"] == 1 or (source.gym_source and not source.gym_source.renewable):
        return 1, {}
    wants_worker = config["workers"] is None and source.native.suits_workers()
    return config["threads"], {"threads": 1, "workers": 1 if wants_worker else config["workers"]}
