"""Scoring a policy, and measuring the estimators."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surefoot._arguments import whole
from surefoot._mdp import Analysis, FiniteMDP
from surefoot._policy import Acting, PathLike
from surefoot._sources import EnvLike, open_source


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of whole episodes, in the environment's raw rewards."""

    mean: float
    std: float
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]
    #: How many episodes never ended and were stopped at 100,000 steps.
    cut_short: int


def evaluate(
    policy: Acting,
    env: EnvLike,
    episodes: int = 20,
    seed: int = 0,
    *,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
    video: PathLike | None = None,
) -> Evaluation:
    """Runs a policy or an agent for `episodes` episodes. Training's normaliser and random streams are left alone.

    `max_episode_steps` replaces the environment's time limit; by default the one from training applies.
    With `video`, the episodes are also filmed, as for `play`.
    """
    if not isinstance(policy, Acting):
        raise TypeError(f"policy must be an agent or what surefoot.load returns, not {type(policy).__name__}")
    limit = None if max_episode_steps is None else whole("max_episode_steps", max_episode_steps, 1)
    result, notice = policy._policy.evaluate(
        open_source(env, env_kwargs).native,
        whole("episodes", episodes, 1),
        whole("seed", seed),
        bool(deterministic),
        limit,
        video,
    )
    if notice:
        warnings.warn(notice, stacklevel=2)
    return Evaluation(
        result["mean"],
        result["std"],
        np.array(result["returns"]),
        np.array(result["lengths"]),
        result["cut_short"],
    )


def play(policy: Acting, env: EnvLike, video: PathLike, episodes: int = 1, **options: Any) -> Evaluation:
    """Films episodes as a GIF, and returns their scores. The `options` are those of `evaluate`."""
    return evaluate(policy, env, episodes, video=video, **options)


def analyze(mdp: FiniteMDP | str, *, steps: float | None = None, seed: int = 0) -> Analysis:
    """`FiniteMDP.analyze` at the uniform policy. `mdp` may be a built-in name, a TOML file or a toy-text id."""
    if isinstance(mdp, str):
        mdp = object.__new__(FiniteMDP)._adopt(open_source(mdp, None).native.finite_mdp())
    return mdp.analyze(steps=steps, seed=seed)
