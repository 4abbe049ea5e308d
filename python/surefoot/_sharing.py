"""Copies of an environment that get in each other's way: they share one simulator, or wait for one socket."""

import contextlib
import copy
import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from surefoot._instance import Instance
from surefoot._reach import Reach
from surefoot._wrappers import layers

ONE_COPY = "If only one copy of the environment can run at a time, n_envs=1 without eval_freq may be the cure"
#: A copy is said to wait once it has taken this much longer than three times what the first one took.
WAIT_SECONDS = 5.0

_STEPS = 6
#: Whether each further trial is disturbed. The order is irregular, so that no cycle of levels can follow it.
_CONFIRMATIONS = [bool(0b1011001110001011010010 >> place & 1) for place in range(22)]
#: In the place of a step that has not been taken, or a value that is no number.
_NOTHING = -1.2345e300

#: Resets a copy if given a seed, and else takes a step. Returns the numbers seen, and whether the episode goes on.
Play = Callable[[int | None], tuple[NDArray[np.float64], bool]]


@contextlib.contextmanager
def telling_of_waits(who: str, usual_seconds: float) -> Iterator[None]:
    seconds = WAIT_SECONDS + 3 * usual_seconds
    message = f"{who} has not started after {seconds:.0f} s, and may be waiting for another copy's socket. {ONE_COPY}"
    timer = threading.Timer(seconds, warnings.warn, [message])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def same_object() -> ValueError:
    return ValueError(
        "the function returns the same environment object each time, so the copies would share it: "
        "it must make a new one"
    )


def _numbers(value: Any) -> list[NDArray[np.float64]]:
    if isinstance(value, Mapping | tuple):
        return [array for part in (value.values() if isinstance(value, Mapping) else value) for array in _numbers(part)]
    return [np.asarray(value, np.float64).ravel()]


class Player:
    """Plays one copy with random actions that its mask allows."""

    def __init__(self, instance: Instance, factory: object) -> None:
        self._instance, self._actions = instance, copy.deepcopy(instance.env.action_space)
        self._mask: Any = None
        # A shared simulator may never be seeded, and trials have to repeat.
        worlds = Reach([factory, *map(type, layers(instance.env))]).objects
        found = [world.np_random for world in worlds if isinstance(world, gym.Env)]
        found += [part for world in worlds for part in vars(world).values() if isinstance(part, np.random.Generator)]
        self._generators = [(generator.bit_generator, generator.bit_generator.state) for generator in found]

    def rewind(self) -> None:
        for bits, state in self._generators:
            bits.state = state

    def play(self, seed: int | None) -> tuple[NDArray[np.float64], bool]:
        """The seed's last bit only chooses other actions."""
        env = self._instance.env
        if seed is None:
            action = self._actions.sample(self._mask)
            observation, reward, terminated, truncated, info = self._instance.step(action)
        else:
            self._actions.seed(seed)
            start: Any = self._instance.reset(seed // 2)
            (observation, info), reward, terminated, truncated = start, 0, False, False
        is_over = bool(terminated or truncated)
        seen = np.concatenate(_numbers((reward, is_over, () if terminated else observation)))
        if is_over:
            return seen, False
        places = [place for place in (info, observation) if isinstance(place, Mapping)]
        masks = [place[key] for place in places for key in ("action_mask", "action_masks") if key in place]
        if env.has_wrapper_attr("action_masks"):
            own = env.get_wrapper_attr("action_masks")
            masks.insert(0, self._instance.streams.call(own) if callable(own) else own)
        if (mask := next((mask for mask in masks if mask is not None), None)) is None:
            self._mask = None
        elif isinstance(self._actions, gym.spaces.Discrete):
            flags = np.asarray(mask, np.float64).ravel()
            self._mask = np.int8(flags != 0 if flags.max() > 0 else flags == 0)
        return seen, mask is None or isinstance(self._actions, gym.spaces.Discrete)


def _trial(watched: Play, others: Sequence[Play], rewind: Callable[[], object], seed: int | None) -> list[Any]:
    """What `watched` shows at each step, while the `others` play from `seed`, or stand still without one."""
    rewind()
    rows: list[Any] = []
    going = [False] * len(others)
    # Training will meet a fault of the environment's own too, and report it with its proper place.
    with contextlib.suppress(Exception):
        seen, goes_on = watched(0)
        rows.append(seen)
        while goes_on and len(rows) <= _STEPS:
            for index, other in enumerate(others if seed is not None else ()):
                was_going, going[index] = going[index], False
                with contextlib.suppress(Exception):
                    going[index] = (was_going or other(seed)[1]) and other(None)[1]
            seen, goes_on = watched(None)
            rows.append(seen)
    return rows


def is_disturbed(watched: Play, others: Sequence[Play], rewind: Callable[[], object], shares_random: bool) -> bool:
    """Whether some number that `watched` shows depends, every time, on what the `others` do.

    Copies that draw from one generator change each other's numbers without harm, so for them only the others'
    actions count.
    """
    trial = functools.partial(_trial, watched, others, rewind)
    seeds = (3 if shares_random else None, 2)
    first = [trial(seed) for seed in seeds]
    width = max((len(row) for rows in first for row in rows), default=0)

    def table(rows: list[Any]) -> NDArray[np.float64]:
        cells = np.full((_STEPS + 1, width), _NOTHING)
        for line, row in zip(cells, rows, strict=False):
            line[: len(row)] = np.nan_to_num(row[:width], nan=_NOTHING)
        return cells

    expected = [table(rows) for rows in first]
    suspects = (expected[0] != expected[1]).any(axis=0)
    for disturbs in _CONFIRMATIONS:
        if suspects.any():
            suspects &= (table(trial(seeds[disturbs])) == expected[disturbs]).all(axis=0)
    return bool(suspects.any())


def refusal(copies: str) -> ValueError:
    return ValueError(
        f"{copies} share one simulator: what one of them shows depends on what the other does. Let each copy make its "
        "own, or use n_envs=1 without eval_freq. If the simulator is a global of the process, workers=n_envs gives "
        "each copy a process"
    )
