"""Collectors in Ray actors. They answer the same requests as local workers."""

import functools
from collections.abc import Callable
from typing import Any

import cloudpickle
import ray

from surefoot._group import Group
from surefoot._ray.remote import Remote
from surefoot._station import Station


class Broadcast:
    """Puts a request that all actors get into the object store once."""

    def __init__(self) -> None:
        self._last: tuple[bytes, Any] = (b"", None)

    def reference(self, request: bytes) -> Any:
        if request != (last := self._last)[0]:
            last = self._last = (request, ray.put(request))
        return last[1]


def _station(recipe: bytes, generation: int) -> Station:
    station = Station()
    station.start(recipe, generation)
    return station


class Actor:
    def __init__(self, recipe: Callable[[], bytes], share: dict[str, Any], turn: int, broadcast: Broadcast) -> None:
        name = f"the actor of environments {share['first']} to {share['first'] + share['count'] - 1}"
        self._remote = Remote(name, lambda generation: functools.partial(_station, recipe(), generation), turn)
        self._broadcast = broadcast

    def submit(self, kind: str, payload: bytes) -> None:
        self._remote.call("handle", kind, self._broadcast.reference(payload))

    def poll(self) -> tuple[int, tuple[bytes, int] | None]:
        return 0, self._remote.poll()

    def apply(self, action: Callable[[Group], list[Any]]) -> list[Any]:
        self.submit("apply", cloudpickle.dumps(action))
        while (answer := self._remote.poll()) is None:
            pass
        return list(cloudpickle.loads(answer[0]))

    def close(self) -> None:
        self._remote.close()
