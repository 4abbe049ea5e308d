"""Fuzzes the reader of Python environments' snapshots: `python fuzz/snapshot.py -max_total_time=600`, with atheris."""

import contextlib
import sys

import atheris
import gymnasium as gym

with atheris.instrument_imports(include=["surefoot"]):
    from surefoot import SurefootError
    from surefoot._group import Group, Options

group = Group([lambda: gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2)], 0, Options(), [{}])
group.reset(0, 0)
GOOD = group.snapshot(0)


def restore_or_refuse(data):
    """The first bytes say where the rest replaces part of a good snapshot."""
    start = int.from_bytes(data[:2]) % len(GOOD)
    with contextlib.suppress(SurefootError):
        group.restore(0, GOOD[:start] + data[3:] + GOOD[start + sum(data[2:3]) :], None)


atheris.Setup(sys.argv, restore_or_refuse)
atheris.Fuzz()
