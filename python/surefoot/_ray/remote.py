"""An object in a Ray actor that is made anew when it is lost."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import cloudpickle
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from surefoot._native import SurefootError
from surefoot._station import portable
from surefoot._workers import PULSE_SECONDS

#: An actor that dies this often without answering is killed by its own environment, not by bad luck.
_MAX_LOSSES = 4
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
            self._error = portable(error, is_start=True)

    def is_placed(self) -> bool:
        return True

    def call(self, method: str, *arguments: object) -> object:
        try:
            return self._error or getattr(self._object, method)(*arguments)
        except Exception as error:  # noqa: BLE001 (the driver raises it)
            return portable(error, is_start=False)


_HOST: Any = ray.remote(_Host)


def _placement(turn: int | None, needs_gpu: bool) -> dict[str, Any]:
    """A core of its own for a whole run. Collectors take turns among the nodes, as Ray's own spreading may not."""
    if turn is None:
        return {"num_cpus": 1, "num_gpus": _RUN_GPUS if needs_gpu else 0}
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]}
    seats = sorted((core, node) for node, count in cores.items() for core in range(count))
    if not seats:
        return {"num_cpus": _COLLECTOR_CORES}
    # A soft affinity alone gives way only if the node is gone, and waits for ever on one that is busy.
    strategy = NodeAffinitySchedulingStrategy(seats[turn % len(seats)][1], soft=True, _spill_on_unavailable=True)
    return {"num_cpus": _COLLECTOR_CORES, "scheduling_strategy": strategy}


class Remote:
    """`make(generation)` gives a function that makes the object. One call is awaited at a time."""

    def __init__(
        self, name: str, make: Callable[[int], Callable[[], object]], turn: int | None = None, needs_gpu: bool = False
    ) -> None:
        self._name, self._make, self._turn, self._owner = name, make, turn, os.getpid()
        self._needs_gpu = needs_gpu
        self._generation = self._losses = 0
        self._call: tuple[Any, ...] = ()
        self._pending: Any = None
        self._start()

    def _start(self) -> None:
        paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
        options = _HOST.options(**_placement(self._turn, self._needs_gpu))
        self._actor: Any = options.remote(cloudpickle.dumps(self._make(self._generation)), paths)
        self._generation += 1
        self._placed, self._deadline = self._actor.is_placed.remote(), time.monotonic() + _PLACEMENT_SECONDS

    def call(self, method: str, *arguments: object) -> None:
        self._call = (method, *arguments)
        self._pending = self._actor.call.remote(*self._call)

    def poll(self) -> tuple[Any, int] | None:
        """Waits a moment. Once the answer is there, returns it and how often the actor was lost on the way."""
        try:
            answer = ray.get(self._pending, timeout=PULSE_SECONDS)
        except ray.exceptions.GetTimeoutError:
            # A whole run may have to queue for its core, but a collector asks for next to nothing.
            is_late = self._turn is not None and time.monotonic() > self._deadline
            if is_late and not ray.wait([self._placed], timeout=0)[0]:
                raise SurefootError(f"the cluster has had no room for {self._name} for ten minutes") from None
            return None
        except ray.exceptions.RayError as error:
            self._replace(error)
            return None
        losses, self._losses, self._pending = self._losses, 0, None
        if isinstance(answer, BaseException):
            raise answer
        return answer, losses

    def _replace(self, error: Exception) -> None:
        ray.kill(self._actor)
        self._losses += 1
        if self._losses >= _MAX_LOSSES:
            self._losses, self._pending = 0, None
            raise SurefootError(f"{self._name} died {_MAX_LOSSES} times in a row: {error}") from None
        self._start()
        self.call(*self._call)

    def close(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None and os.getpid() == self._owner and ray.is_initialized():
            # A busy actor gets a moment to finish and close its environments, and an idle one all that it needs.
            ray.wait([actor.call.remote("close")], timeout=_CLOSE_SECONDS if self._pending is None else 0.2)
            ray.kill(actor)
