"""Finite MDPs, solved exactly."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from surefoot import _native, _tables
from surefoot._arguments import plain, whole
from surefoot._gym_source import find_spec
from surefoot._policy import Acting, PathLike
from surefoot._tables import Floats, shaped


class Exact:
    """Everything about one policy π. The methods take another policy π', as [S, A] probabilities."""

    def __init__(self, native: _native.Exact, shape: tuple[int, int]) -> None:
        self._native, self._shape, arrays = native, shape, native.arrays()
        #: J(π), the expected discounted return from the start distribution.
        self.value = native.value
        self.v = arrays["v"]
        self.q = arrays["q"].reshape(shape)
        self.advantage = arrays["advantage"].reshape(shape)
        #: The discounted visits to each state, and the same scaled to sum to 1.
        self.visits = arrays["visits"]
        self.occupancy = arrays["occupancy"]

    def _flat(self, other: ArrayLike) -> Floats:
        return shaped("the policy", other, self._shape).ravel()

    def gradient(self) -> Floats:
        """∇J in the logits of the tabular softmax policy, [S, A]."""
        return self._native.gradient().reshape(self._shape)

    def performance_difference(self, other: ArrayLike) -> float:
        """π's advantages summed over the visits of π', which equals J(π') − J(π)."""
        return self._native.performance_difference(self._flat(other))

    def surrogate(self, other: ArrayLike) -> float:
        """The local approximation L(π')."""
        return self._native.surrogate(self._flat(other))

    def mixture_bound(self, other: ArrayLike, alpha: float) -> float:
        """A lower bound on the value of (1 − α)π + απ' (Kakade and Langford 2002)."""
        return self._native.mixture_bound(self._flat(other), alpha)

    def tv_bound(self, other: ArrayLike) -> float:
        """A lower bound on J(π') from the largest total variation distance (Schulman et al. 2015)."""
        return self._native.tv_bound(self._flat(other))

    def kl_bound(self, other: ArrayLike) -> float:
        """A lower bound on J(π') from the largest KL(π‖π')."""
        return self._native.kl_bound(self._flat(other))


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimum."""

    value: float
    v: Floats
    q: Floats
    policy: Floats


@dataclass(frozen=True, eq=False)
class Improvement:
    """A run of an exact method."""

    #: J at the start and after each iteration.
    values: Floats
    #: For "cpi" and "mm", `lower_bounds[i]` is the promise made for `values[i + 1]`. Otherwise empty.
    lower_bounds: Floats
    policy: Floats
    #: The iteration from which no further step was found, and the steps that "sampled_cpi" drew.
    stopped_at: int | None
    sampled_steps: int


@dataclass(frozen=True, eq=False)
class Analysis:
    """Each estimator's bias and variance at one policy. `print` it for the table; a notebook shows the plot too."""

    value: float
    gradient: Floats
    #: By name. docs/finite-mdps.md explains the keys of each.
    estimators: dict[str, dict[str, Any]]
    recommended: str
    #: `alpha`, `value`, `surrogate` and `lower_bound` on the way to the greedy policy, and `safe_alpha`.
    curve: dict[str, Any]
    table: str = field(repr=False)
    svg: str = field(repr=False)

    def save_plot(self, path: PathLike) -> None:
        Path(path).write_text(self.svg, encoding="utf-8")

    def __str__(self) -> str:
        return self.table

    def _repr_html_(self) -> str:
        return f"<pre>{self.table}</pre>{self.svg}"


class FiniteMDP:
    """A finite MDP. It is also an environment: pass it to any algorithm, which then takes its `gamma`.

    `transitions` is an array [S, A, S], or sparse: a SciPy matrix [S·A, S], a list of A matrices [S, S], or a
    three-dimensional COO array. `rewards` is [S, A] or [S, A, S], and `start` is [S]. Entering a state that is
    flagged in `terminal` ([S]) ends the episode. A `horizon` ends it after that many steps, and allows γ = 1.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: ArrayLike,
        start: ArrayLike,
        gamma: float = 0.99,
        *,
        horizon: int | None = None,
        terminal: ArrayLike | None = None,
    ) -> None:
        self._adopt(_tables.from_arrays(transitions, rewards, start, terminal, gamma, _horizon(horizon)))

    def _adopt(self, native: _native.Mdp) -> Self:
        self._native = native
        self.n_states, self.n_actions, self.gamma, self.horizon, self.state_names, self.action_names = native.facts()
        self._shape = (self.n_states, self.n_actions)
        return self

    @classmethod
    def from_gymnasium(
        cls,
        env: str | gym.Env[Any, Any],
        gamma: float = 0.99,
        *,
        horizon: int | None = None,
        **env_kwargs: Any,
    ) -> Self:
        """From the transition table of a toy-text environment. Its time limit is no part of that.

        `TransformReward` and `ClipReward` are applied, and any other wrapper that may change the task is refused.
        """
        if isinstance(env, gym.Env) and env_kwargs:
            raise ValueError(f"{next(iter(env_kwargs))} is for making an environment, and this one is made already")
        with (
            contextlib.nullcontext(env) if isinstance(env, gym.Env) else gym.make(find_spec(env), **env_kwargs) as made
        ):
            return object.__new__(cls)._adopt(_tables.from_toy_text(made, gamma, _horizon(horizon)))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """From a TOML file of transitions."""
        return object.__new__(cls)._adopt(_native.Mdp.load(path))

    @classmethod
    def builtin(cls, name: str, **options: Any) -> Self:
        """A built-in MDP, such as `mdp/GridWorld`."""
        return object.__new__(cls)._adopt(
            _native.Mdp.builtin(name, {key: plain(key, value) for key, value in options.items()})
        )

    def _flat(self, name: str, table: ArrayLike) -> Floats:
        return shaped(name, table, self._shape).ravel()

    def probabilities(self, policy: Acting, action_masks: Any = ...) -> Floats:
        """The [S, A] table of an agent or a loaded policy. One that trained with masks needs [S, A] of them."""
        if action_masks is ... and policy._policy.needs_masks():
            raise TypeError(
                "this policy was trained with action masks, and the MDP has none: use probabilities(policy, "
                "action_masks) with a mask for each state, or with None to allow every action"
            )
        states, actions = np.indices(self._shape).reshape(2, -1)
        masks = None if action_masks is ... or action_masks is None else np.asarray(action_masks)[states]
        table = np.exp(np.float64(policy.log_prob(states, actions, masks))).reshape(self._shape)
        return np.asarray(table / table.sum(axis=1, keepdims=True))

    def evaluate(self, policy: ArrayLike | Acting) -> Exact:
        """The exact values of [S, A] probabilities, or of an agent's policy."""
        table = self.probabilities(policy) if isinstance(policy, Acting) else policy
        return Exact(self._native.evaluate(self._flat("the policy", table)), self._shape)

    def softmax(self, logits: ArrayLike) -> Floats:
        return self._native.softmax(self._flat("the logits", logits)).reshape(self._shape)

    def policy_gradient(self, logits: ArrayLike) -> Floats:
        """∇J for the tabular softmax policy, [S, A]."""
        return self.evaluate(self.softmax(logits)).gradient()

    def fisher(self, logits: ArrayLike) -> Floats:
        """The Fisher matrix of the tabular softmax policy under its occupancy, [S·A, S·A]."""
        return self._native.fisher(self._flat("the logits", logits)).reshape(self.n_states * self.n_actions, -1)

    def solve(self) -> Solution:
        value, (v, q, policy) = self._native.solve()
        return Solution(value, v, q.reshape(self._shape), policy.reshape(self._shape))

    def improve(
        self,
        method: str,
        iterations: int = 100,
        *,
        policy: ArrayLike | None = None,
        learning_rate: float | None = None,
        target_kl: float | None = None,
        samples: int | None = None,
        seed: int = 0,
    ) -> Improvement:
        """Runs "gradient", "npg", "trpo", "cpi", "mm" or "sampled_cpi", by default from the uniform policy."""
        start = None if policy is None else self._flat("the policy", policy)
        settings = (
            start,
            learning_rate,
            target_kl,
            None if samples is None else whole("samples", samples),
            whole("seed", seed),
        )
        (values, bounds, final), stopped_at, steps = self._native.improve(
            method, whole("iterations", iterations), settings
        )
        return Improvement(values, bounds, final.reshape(self._shape), stopped_at, steps)

    def analyze(self, logits: ArrayLike | None = None, *, steps: float | None = None, seed: int = 0) -> Analysis:
        """Measures every gradient estimator, with `steps` steps each (2 million by default)."""
        flat = None if logits is None else self._flat("the logits", logits)
        data, table, svg = self._native.analyze(
            flat, None if steps is None else whole("steps", steps), whole("seed", seed)
        )
        estimators = {
            entry.pop("name"): entry | {key: np.reshape(entry[key], self._shape) for key in ("mean", "standard_errors")}
            for entry in data["estimators"]
        }
        gradient = np.reshape(data["gradient"], self._shape)
        return Analysis(data["value"], gradient, estimators, data["recommended"], data["curve"], table, svg)

    def __repr__(self) -> str:
        return f"<surefoot.FiniteMDP of {self.n_states} states and {self.n_actions} actions, gamma {self.gamma}>"


def _horizon(horizon: int | None) -> int | None:
    return None if horizon is None else whole("horizon", horizon, 1)
