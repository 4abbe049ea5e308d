"""Many seeds at once."""

import contextlib
import warnings
from collections.abc import Iterable
from typing import Any

from surefoot import _native
from surefoot._agent import Agent, bar_target
from surefoot._arguments import whole
from surefoot._policy import PathLike
from surefoot._report import Report
from surefoot._signals import stop_on_sigterm
from surefoot._sources import EnvLike, Source, open_source, reopen_source
from surefoot._user_code import bind, split

AlgorithmLike = str | type[Agent]


def name_of(algorithm: AlgorithmLike) -> str:
    return algorithm if isinstance(algorithm, str) else algorithm.algorithm


def train(
    algorithm: AlgorithmLike,
    env: EnvLike,
    *,
    seeds: int | Iterable[int] = 1,
    steps: float | None = None,
    out: PathLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    progress_bar: bool | None = None,
    **settings: Any,
) -> Report:
    """Trains one run per seed, side by side, into `out/seed-N`. A number of `seeds` counts from `seed`, or 0.

    Each run is the same as that seed's run alone. A seed that fails stops no other: it gives a warning, and is in
    the report's `failures`. By default `out` is a new folder under `runs`.
    """
    values, own = split(settings | {"out": out})
    if "seed" in values and isinstance(seeds, Iterable):
        raise ValueError("seed has no effect beside a list of seeds: pass a number of seeds, which count from seed")
    first = values.pop("seed", 0)
    listed = seeds if isinstance(seeds, Iterable) else range(first, first + whole("seeds", seeds, 1))
    total = None if steps is None else whole("steps", steps)
    with contextlib.closing(open_source(env, env_kwargs)) as source:
        group = _native.Seeds(
            name_of(algorithm), source.native, values, [whole("a seed", seed) for seed in listed], total
        )
        return run_seeds(group, source, own, None, progress_bar)


def resume_seeds(
    folder: PathLike,
    env: EnvLike | None = None,
    *,
    steps: float | None = None,
    env_kwargs: dict[str, Any] | None = None,
    progress_bar: bool | None = None,
    **code: Any,
) -> Report:
    """Brings every seed of a group to its total, or to `steps`. Your own code is passed again as for `resume`."""
    if (group := _native.Seeds.open(folder)) is None:
        raise FileNotFoundError(f"{folder} holds no group of seeds")
    with contextlib.closing(reopen_source(folder, group.env, env, env_kwargs)) as source:
        return run_seeds(group, source, code, None if steps is None else whole("steps", steps), progress_bar)


def run_seeds(group: _native.Seeds, source: Source, own: dict[str, Any], steps: int | None, bar: bool | None) -> Report:
    source.origin.code.update(own)
    code = bind(source.spec, **own)[0]
    source.close()
    with stop_on_sigterm():
        native, failures, folder, notices = group.run(source.native, code, steps, bar_target(bar))
    report = Report(native, _native.Report.usual_path([folder]))
    for notice in notices:
        warnings.warn(notice, stacklevel=3)
    report.failures = dict(failures)
    if len(failures) == sum(len(group["runs"]) for group in report.groups):
        raise failures[0][1]
    for seed, error in failures:
        warnings.warn(f"seed {seed} failed: {error}", stacklevel=3)
    return report
