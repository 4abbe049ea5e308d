"""One Gymnasium environment, with what Surefoot keeps beside it."""

import contextlib
import json
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import gymnasium as gym

from surefoot import _snapshots
from surefoot._changes import Changes, Tracker
from surefoot._plain import Decoder, encode
from surefoot._streams import Streams
from surefoot._wrappers import RAW_RETURN, RawRewards, layers, replace_time_limit


def _restore_attribute_speed(env: gym.Env[Any, Any]) -> None:
    """Once `vars` has been read, Python before 3.13 looks up an object's attributes slowly.

    Its fast path needs a dictionary that shares its keys with no other, and `popitem` makes it one.
    """
    if sys.version_info < (3, 13):
        for attributes in (layer.__dict__ for layer in layers(env)):
            attributes["_surefoot"] = None
            attributes.popitem()


class Instance:
    """Under `NormalizeReward`, one that `trains` reports raw returns beside its rewards, and any other raw rewards."""

    def __init__(
        self, env: gym.Env[Any, Any], limit: int | None, changes: Changes, streams: Iterable[str], trains: bool
    ) -> None:
        self.env, self.streams, self._trains = env, Streams(streams), trains
        #: What gives the user's own object back as it came.
        self.undo = contextlib.ExitStack()
        if limit is not None:
            replace_time_limit(env, limit, self.undo)
        self.tracker = Tracker(env, changes)
        self._start = _snapshots.constants(env)
        _restore_attribute_speed(env)
        self._raw, self._raw_return = RawRewards.of(env), 0.0
        self._step: Callable[[Any], Any] = self._step_and_score if self._raw else env.step
        self.step = self.streams.around(self._first_step)
        self.has_stepped = False
        #: What the first step runs in.
        self.waiting: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def _first_step(self, action: object) -> Any:
        self.streams.redirect(self.step, self._step)
        with self.waiting():
            result = self._step(action)
        self.has_stepped = True
        return result

    def _step_and_score(self, action: object) -> Any:
        assert self._raw
        result, reward = self._raw.take_step(action)
        if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], Mapping)):
            return result
        if not self._trains:
            return result[0], reward, *result[2:]
        self._raw_return += float(reward.item() if hasattr(reward, "item") else reward)
        return *result[:4], {**result[4], RAW_RETURN: self._raw_return}

    def reset(self, seed: int | None) -> object:
        if seed is not None:
            self.streams.seed(seed)
        self._raw_return = 0.0
        return self.streams.call(self.env.reset, seed=seed)

    def snapshot(self) -> bytes:
        states = _snapshots.take(self.env, self._start)
        return json.dumps(
            [states[0] | {"beside": encode((self.streams.state(), self._raw_return))}, *states[1:]]
        ).encode()

    def restore(self, snapshot: bytes, seed: int | None, new_options: Collection[str] = ()) -> None:
        states = json.loads(snapshot)
        self.streams.call(_snapshots.restore, self.env, states, seed, self._start, new_options)
        if "beside" in states[0]:
            streams, self._raw_return = Decoder()(states[0]["beside"])
            self.streams.restore(streams, seed)
