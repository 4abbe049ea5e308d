"""The connection to an object in a Ray actor."""

import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import cloudpickle
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from surefoot._native import SurefootError
from surefoot._remote_worker import HEARTBEAT_SECONDS, Response, WorkerLostError
from surefoot._worker_host import picklable

#: So little that a slow simulator can have more collectors than cores, and a lost node's always find room.
_COLLECTOR_CORES = 0.01
#: A run leaves a GPU idle for most of the time, and four seldom fill its memory.
_RUN_GPUS = 0.25
_CLOSE_SECONDS = 10.0
_PLACEMENT_SECONDS = 600.0


class _Host:
    """Returns errors in place of raising them, so that only a lost actor makes Ray raise."""

    def __init__(self, make: bytes, paths: list[str]) -> None:
        sys.path += [path for path in paths if path not in sys.path]
        self._object: Any = None
        self._error: BaseException | None = None
        try:
            self._object = cloudpickle.loads(make)()
        except Exception as error:  # noqa: BLE001 (the driver raises it)
            self._error = picklable(error, is_start=True)

    def is_placed(self) -> bool:
        return True

    def call(self, method: str, *arguments: object) -> object:
        try:
            return self._error or getattr(self._object, method)(*arguments)
        except Exception as error:  # noqa: BLE001 (the driver raises it)
            return picklable(error, is_start=False)


_HOST: Any = ray.remote(_Host)


def _placement(turn: int | None, needs_gpu: bool) -> dict[str, Any]:
    """A core of its own for a whole run. Collectors take turns among the nodes, as Ray's own spreading may not."""
    if turn is None:
        return {"num_cpus": 1, "num_gpus": _RUN_GPUS if needs_gpu else 0}
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]}
    slots = sorted((core, node) for node, count in cores.items() for core in range(count))
    if not slots:
        return {"num_cpus": _COLLECTOR_CORES}
    # A soft affinity alone gives way only if the node is gone, and waits for ever on one that is busy.
    strategy = NodeAffinitySchedulingStrategy(slots[turn % len(slots)][1], soft=True, _spill_on_unavailable=True)
    return {"num_cpus": _COLLECTOR_CORES, "scheduling_strategy": strategy}


class Broadcast:
    """Puts a request that all actors get into the object store once."""

    def __init__(self) -> None:
        self._last: tuple[bytes, Any] = (b"", None)

    def reference(self, request: bytes) -> Any:
        if request != (last := self._last)[0]:
            last = self._last = (request, ray.put(request))
        return last[1]


class ActorConnection:
    """An actor that holds what `make` returns. A collector has a `turn` among the nodes, and a whole run has none."""

    def __init__(
        self, make: Callable[[], object], broadcast: Broadcast, turn: int | None = None, needs_gpu: bool = False
    ) -> None:
        paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
        self._actor: Any = _HOST.options(**_placement(turn, needs_gpu)).remote(cloudpickle.dumps(make), paths)
        self._broadcast, self._placed = broadcast, self._actor.is_placed.remote()
        # A whole run may have to queue for its core, but a collector asks for next to nothing.
        self._deadline = math.inf if turn is None else time.monotonic() + _PLACEMENT_SECONDS
        self._pending: Any = None

    def send(self, method: str, *arguments: bytes) -> None:
        self._pending = self._actor.call.remote(method, *map(self._broadcast.reference, arguments))

    def poll(self) -> tuple[int, Response | None]:
        try:
            value = ray.get(self._pending, timeout=HEARTBEAT_SECONDS)
        except ray.exceptions.GetTimeoutError:
            if time.monotonic() > self._deadline and not ray.wait([self._placed], timeout=0)[0]:
                raise SurefootError("the cluster has had no room for an actor for ten minutes") from None
            return 0, None
        except ray.exceptions.RayError as error:
            ray.kill(self._actor)
            raise WorkerLostError(f"keeps dying: {error}") from None
        self._pending = None
        if isinstance(value, BaseException):
            raise value
        return 0, Response(value)

    def close(self) -> None:
        if ray.is_initialized():
            # A busy actor gets a moment to finish and close its environments, and an idle one all that it needs.
            ray.wait([self._actor.call.remote("close")], timeout=_CLOSE_SECONDS if self._pending is None else 0.2)
            ray.kill(self._actor)
