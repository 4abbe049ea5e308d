"""Giving an environment its own copy of NumPy's and Python's global random streams."""

import contextlib
import functools
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.random import mtrand

NUMPY, PYTHON = "numpy.random", "random"
#: The module and the name of each function that uses a global stream, by its `id`.
GLOBAL_FUNCTIONS = {
    id(value): (module.__name__, name)
    for module in (np.random, random)
    for name in module.__all__
    if not isinstance(value := getattr(module, name), type) and name != "default_rng"
}

#: The calls in which an environment may show that it uses a stream that its code does not name.
_WATCHED_CALLS = 16
#: How long a call that is only watched waits for another thread's call before the watching is given up.
_PATIENCE_SECONDS = 2.0
_LOCK = threading.RLock()


class _Thread(threading.local):
    #: Whether NumPy's spare normal number has been put aside.
    is_aside = False
    entropy: Callable[[int], int] | None = None


_THREAD = _Thread()


@contextlib.contextmanager
def keeping_spare_normal() -> Iterator[None]:
    """NumPy draws normal numbers in pairs, and a swap drops the spare one. Saving it is too slow for a loop."""
    if _THREAD.is_aside:
        yield
        return
    before: Any = np.random.get_state(legacy=False)
    _THREAD.is_aside = True
    try:
        yield
    finally:
        _THREAD.is_aside = False
        if before["has_gauss"]:
            with _LOCK:
                now: Any = np.random.get_state(legacy=False)
                np.random.set_state(now | {"has_gauss": 1, "gauss": before["gauss"]})


def _seeds(*words: int) -> list[int]:
    return list(map(int, np.random.SeedSequence(words, spawn_key=[1]).generate_state(3)))


def seed_process(seed: int) -> None:
    """Seeds the streams of a process that holds nothing but one environment."""
    numpy_seed, python_seed, _ = _seeds(seed)
    np.random.seed(numpy_seed)
    random.seed(python_seed)


class Streams:
    """One environment's streams. Once it has been watched for a while, only those that it uses are swapped in."""

    def __init__(self, used: Iterable[str] = ()) -> None:
        self.used = set(used)
        self._bits: Any = np.random.MT19937(0)
        self._python: Any = None
        self._watched = _WATCHED_CALLS
        self._shortcuts: dict[Any, Callable[..., Any]] = {}
        self.seed(0)

    def seed(self, *words: int) -> None:
        self._words, self._unseeded = list(words), {NUMPY, PYTHON}

    def watch(self) -> None:
        """Watches anew, because the environment has been changed."""
        self._watched = _WATCHED_CALLS
        self._reroute()

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` as `call` calls it. If no stream is used, it comes to cost what `function` does."""
        shortcut = functools.partial(function)
        self.redirect(shortcut, function)
        return shortcut

    def redirect(self, shortcut: Callable[..., Any], function: Callable[..., Any]) -> None:
        """Makes a result of `around` call another `function`."""
        self._shortcuts[shortcut] = function
        self._reroute()

    def _reroute(self) -> None:
        # Rust holds on to what `around` has returned, so that object has to change.
        for shortcut, function in self._shortcuts.items():
            target = (self.call, (function,)) if self._watched or self.used else (function, ())
            shortcut.__setstate__((*target, None, None))

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not (self._watched or self.used):
            return function(*args, **kwargs)
        if not _LOCK.acquire(timeout=-1 if self.used else _PATIENCE_SECONDS):
            self._watched = 0
            self._reroute()
            return function(*args, **kwargs)
        try:
            swapped = (NUMPY, PYTHON) if self._watched else self.used
            if NUMPY in swapped and not _THREAD.is_aside:
                with keeping_spare_normal():
                    return self._swapping(swapped, function, args, kwargs)
            return self._swapping(swapped, function, args, kwargs)
        finally:
            _LOCK.release()

    def _swapping(self, swapped: Iterable[str], function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        bits = mtrand.get_bit_generator() if NUMPY in swapped else None
        python = random.getstate() if PYTHON in swapped else None
        before = None
        try:
            if bits:
                mtrand.set_bit_generator(self._bits)
                if NUMPY in self._unseeded:
                    np.random.seed(_seeds(*self._words)[0])
            if python and PYTHON in self._unseeded:
                random.seed(_seeds(*self._words)[1])
            elif python:
                random.setstate(self._python)
            self._unseeded.difference_update(swapped)
            before = self._positions() if self._watched else None
            return function(*args, **kwargs)
        finally:
            if before:
                self.used.update(name for name, position in self._positions().items() if position != before[name])
                self._watched -= 1
                self._reroute()
            if bits:
                mtrand.set_bit_generator(bits)
            if python:
                self._python = random.getstate()
                random.setstate(python)

    def _positions(self) -> dict[str, object]:
        state = self._bits.state["state"]
        return {NUMPY: (state["pos"], state["key"].tobytes()), PYTHON: random.getstate()}

    def state(self) -> dict[str, Any]:
        """As plain data."""
        running = self.used - self._unseeded
        return {
            "seed": self._words,
            "used": sorted(self.used),
            NUMPY: self._bits.state if NUMPY in running else None,
            PYTHON: np.array(self._python[1], np.uint32) if PYTHON in running else None,
            "gauss": self._python[2] if PYTHON in running else None,
        }

    def restore(self, state: dict[str, Any], seed: int | None) -> None:
        self.used.update(state["used"])
        self._reroute()
        self.seed(*(state["seed"] if seed is None else [seed]))
        if seed is None and state[NUMPY] is not None:
            self._bits.state = state[NUMPY]
            self._unseeded.discard(NUMPY)
        if seed is None and state[PYTHON] is not None:
            self._python = (random.Random.VERSION, tuple(state[PYTHON].tolist()), state["gauss"])
            self._unseeded.discard(PYTHON)


class _Entropy:
    """Stands in for the system's entropy where NumPy asks for it, while any thread is making an environment."""

    def __init__(self) -> None:
        self._source, self._lock, self._makers = vars(np.random.bit_generator), threading.Lock(), 0
        self._system: Callable[[int], int] = self._source["randbits"]

    def __call__(self, bits: int) -> int:
        return (_THREAD.entropy or self._system)(bits)

    def _count(self, makers: int) -> None:
        with self._lock:
            self._makers += makers
            self._source["randbits"] = self if self._makers else self._system

    @contextlib.contextmanager
    def drawn_from(self, generator: random.Random) -> Iterator[None]:
        outer, _THREAD.entropy = _THREAD.entropy, generator.getrandbits
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)
            _THREAD.entropy = outer


_ENTROPY = _Entropy()


class Making:
    """Calls a constructor so that what it draws at random, such as a map, follows from the `words` of a seed."""

    def __init__(self, *words: int) -> None:
        self._streams, self._entropy = Streams(), random.Random(_seeds(*words)[2])
        self._streams.seed(*words)
        self._start = self._entropy.getstate()

    def call(self, make: Callable[[], Any]) -> Any:
        with _ENTROPY.drawn_from(self._entropy):
            return self._streams.call(make)

    @property
    def has_drawn(self) -> bool:
        return bool(self._streams.used) or self._entropy.getstate() != self._start
