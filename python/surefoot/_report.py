"""What runs show, and what an environment does."""

import html
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefoot import _native
from surefoot._policy import PathLike
from surefoot._sources import EnvLike, open_source


@dataclass(frozen=True)
class Finding:
    """What was seen, why that is believed, and what to try."""

    kind: str
    #: Whether something is wrong. Otherwise it is only worth knowing.
    is_fault: bool
    title: str
    evidence: str
    advice: str


class Report:
    """Runs in groups that differ only by seed. Printed, it is the summary; in a notebook, the curves too."""

    def __init__(self, native: _native.Report, path: Path | None = None) -> None:
        data, self._native = native.data(), native
        #: The HTML file, if one was written.
        self.path = path
        #: As in `surefoot report --json`: each group's name, env, settings, scores, iqm and runs.
        self.groups: list[dict[str, Any]] = data["groups"]
        #: For pairs of groups `a` and `b`: the probability that a seed of `a` does better, and the winner if any.
        self.comparisons: list[dict[str, Any]] = data["comparisons"]
        #: The seeds of `train` that failed.
        self.failures: dict[int, BaseException] = {}

    @property
    def scores(self) -> dict[str, NDArray[np.float64]]:
        """For each group, the mean return of each seed's last 100 training episodes."""
        return {group["name"]: np.array(group["scores"], np.float64) for group in self.groups}

    @property
    def findings(self) -> list[Finding]:
        """The diagnosis of every run."""
        return [Finding(**finding) for group in self.groups for run in group["runs"] for finding in run["findings"]]

    def save(self, path: PathLike) -> None:
        """Writes the report as one HTML file."""
        self._native.save(path)

    def __repr__(self) -> str:
        return self._native.text().rstrip()

    def _repr_html_(self) -> str:
        return f"{''.join(self._native.learning_curves())}<pre>{html.escape(repr(self))}</pre>"


def report(folders: PathLike | Iterable[PathLike], out: PathLike | None = None) -> Report:
    """Reads every run in or below `folders`, and writes the HTML to `out`.

    By default that is `report.html`, in the folder if there is only one.
    """
    paths = [Path(folders)] if isinstance(folders, str | os.PathLike) else [Path(folder) for folder in folders]
    path = Path(out) if out is not None else _native.Report.usual_path(paths)
    result = Report(_native.Report(paths), path)
    result.save(path)
    return result


@dataclass(frozen=True, repr=False)
class Checkup:
    """What an environment did under random actions."""

    observation_space: str
    action_space: str
    steps: int
    episodes: int
    random_return: float | None
    episode_length: float | None
    steps_per_second: float
    snapshots: bool
    findings: list[Finding]
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip()


def check(env: EnvLike, *, env_kwargs: dict[str, Any] | None = None) -> Checkup:
    """Plays `env` at random for up to ten seconds, and looks for the usual mistakes."""
    data, text = open_source(env, env_kwargs).native.check()
    data["findings"] = [Finding(**finding) for finding in data["findings"]]
    return Checkup(**data, _text=text)
