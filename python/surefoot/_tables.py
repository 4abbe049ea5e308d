"""The forms in which users write an MDP, as one list of transitions."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from numpy.typing import ArrayLike, NDArray

from surefoot import _native
from surefoot._wrappers import layers

Floats = NDArray[np.float64]

_TOY_TEXT = "gymnasium.envs.toy_text"
#: The wrappers that change no transition. A time limit is the caller's to give as a horizon.
_WATCHING = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.RecordVideo, wrappers.RenderCollection, wrappers.HumanRendering),
)


def shaped(name: str, value: Any, *shapes: tuple[int, ...]) -> Floats:
    """`value` as a contiguous array with one of `shapes`."""
    array = np.array(value.toarray() if hasattr(value, "toarray") else value, np.float64, order="C")
    if array.shape not in shapes:
        raise ValueError(f"{name} must have the shape {' or '.join(map(str, shapes))} here, not {array.shape}")
    return array


def _entries(transitions: Any) -> tuple[tuple[int, int], list[NDArray[Any]], NDArray[Any]]:
    """The numbers of states and actions, the state, action and next state of each entry, and its probability."""
    if hasattr(transitions, "tocoo"):
        matrix = transitions.tocoo()
        shape, probabilities = matrix.shape, matrix.data
        if len(shape) == 2 and shape[1] and shape[0] % shape[1] == 0:
            actions = shape[0] // shape[1]
            return (shape[1], actions), [*np.divmod(matrix.row, actions), matrix.col], probabilities
        indices = list(matrix.coords)
    elif isinstance(transitions, Sequence) and transitions and all(hasattr(part, "tocoo") for part in transitions):
        parts = [part.tocoo() for part in transitions]
        states = parts[0].shape[0]
        for action, part in enumerate(parts):
            if part.shape != (states, states):
                raise ValueError(
                    f"the matrix of action {action} must have the shape {(states, states)}, not {part.shape}"
                )
        columns = [(part.row, np.full(part.nnz, action), part.col, part.data) for action, part in enumerate(parts)]
        *indices, probabilities = (np.concatenate(column) for column in zip(*columns, strict=True))
        shape = (states, len(parts), states)
    else:
        dense = np.asarray(transitions, np.float64)
        shape, indices = dense.shape, list(np.nonzero(np.atleast_1d(dense)))
        probabilities = np.atleast_1d(dense)[tuple(indices)]
    if len(shape) != 3 or shape[0] != shape[2]:
        raise ValueError(f"transitions must have the shape [states, actions, states], not {shape}")
    return (shape[0], shape[1]), indices, probabilities


def from_arrays(
    transitions: Any,
    rewards: ArrayLike,
    start: ArrayLike,
    terminal: ArrayLike | None,
    gamma: float,
    horizon: int | None,
) -> _native.Mdp:
    shape, (state, action, following), probability = _entries(transitions)
    table = shaped("rewards", rewards, shape, (*shape, shape[0]))
    reward = table[state, action] if table.ndim == 2 else table[state, action, following]
    ends = np.zeros(shape[0]) if terminal is None else shaped("terminal", terminal, shape[:1])
    return _build(shape, (state, action, following, probability, reward, ends[following]), start, gamma, horizon)


def _rewards_through_wrappers(env: gym.Env[Any, Any]) -> Callable[[float], float]:
    """What the wrappers make of a reward. Refuses those that may change anything else."""
    functions = []
    for wrapper in list(layers(env))[-2::-1]:
        kind = type(wrapper)
        if kind in (wrappers.TransformReward, wrappers.ClipReward) and wrapper.func(1.0) == wrapper.func(1.0):
            functions.append(wrapper.func)
        elif kind not in _WATCHING and (kind.step, kind.reset) != (gym.Wrapper.step, gym.Wrapper.reset):
            raise ValueError(
                f"the wrapper {kind.__name__} may change the task, and the transition table would not show that: "
                "pass env.unwrapped for the task without it, or build a FiniteMDP from arrays"
            )
    return lambda reward: functools.reduce(lambda value, function: float(function(value)), functions, reward)


def _check_subclass(base: Any) -> None:
    """Refuses a subclass of a toy-text environment whose own `step` or `reset` strays from the tables."""
    kind = type(base)
    is_toy_text = [part.__module__.startswith(_TOY_TEXT) for part in (*kind.__mro__, kind.step, kind.reset)]
    if not any(is_toy_text[:-2]) or all(is_toy_text[-2:]):
        return
    trial = copy.deepcopy(base)
    for seed, (state, action) in enumerate(np.ndindex(base.observation_space.n, base.action_space.n)):
        start = trial.reset(seed=seed)[0]
        trial.s = state
        outcome = tuple(trial.step(action)[:3])
        if not base.initial_state_distrib[start] or outcome not in [
            tuple(entry[1:]) for entry in base.P[state][action]
        ]:
            raise ValueError(
                f"{kind.__name__} does not follow its tables P and initial_state_distrib, as at state {state} and "
                f"action {action}: put its changes into them, or build a FiniteMDP from arrays"
            )


def from_toy_text(env: gym.Env[Any, Any], gamma: float, horizon: int | None) -> _native.Mdp:
    base: Any = env.unwrapped
    if not (hasattr(base, "P") and hasattr(base, "initial_state_distrib")):
        raise ValueError(
            f"{type(base).__name__} is no finite MDP: it has no transition table P and initial_state_distrib"
        )
    if getattr(base, "fickle_passenger", False) and getattr(base, "fickle_probability", 1) > 0:
        raise ValueError(
            "with fickle_passenger, Taxi's next state depends on a flag that its table and its observation lack: "
            "pass fickle_passenger=False"
        )
    _check_subclass(base)
    pay = _rewards_through_wrappers(env)
    rows = [
        (state, action, following, probability, pay(reward), terminated)
        for state in range(base.observation_space.n)
        for action in range(base.action_space.n)
        for probability, following, reward, terminated in base.P[state][action]
    ]
    shape = (int(base.observation_space.n), int(base.action_space.n))
    return _build(shape, list(zip(*rows, strict=True)), base.initial_state_distrib, gamma, horizon)


def _build(
    shape: tuple[int, int], columns: Sequence[Any], start: ArrayLike, gamma: float, horizon: int | None
) -> _native.Mdp:
    kinds = (np.uintp, np.uintp, np.uintp, np.float64, np.float64, np.bool_)
    arrays: tuple[Any, ...] = tuple(
        np.ascontiguousarray(column, kind) for column, kind in zip(columns, kinds, strict=True)
    )
    return _native.Mdp(shape, arrays, shaped("start", start, shape[:1]), gamma, horizon)
