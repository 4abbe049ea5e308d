"""Keeping apart the random streams of one policy's copies, in ways that a script repeats where it can."""

import itertools
import multiprocessing
import os
import secrets

from surefoot import _native

_policies = itertools.count()
_forks = 0


def new_stream(*, is_from_another_process: bool = False) -> int:
    """The number of a stream that no other policy has."""
    # Processes that were started side by side would all count the same.
    if is_from_another_process or multiprocessing.current_process().name != "MainProcess":
        return secrets.randbits(64)
    return next(_policies)


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=lambda: _native.Policy.enter_fork(_forks))
