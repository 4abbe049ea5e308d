"""A worker in another process or in a Ray actor. Whichever it is, this is where a lost one is replaced."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import cloudpickle

from surefoot._native import RestartPolicy, SurefootError

#: The seconds between a worker's signs of life, and between the parent's looks at them.
HEARTBEAT_SECONDS = 0.05


class WorkerLostError(Exception):
    """The worker has died or hangs. The message completes a sentence that begins with its name."""


class Response(NamedTuple):
    value: Any


class Connection(Protocol):
    """The way to one process or actor."""

    def send(self, method: str, *arguments: bytes) -> None:
        """Calls a method of the worker, and cancels any call that is still under way."""

    def poll(self) -> tuple[int, Response | None]:
        """Waits a moment. Returns the steps seen meanwhile, and the response once it is there."""

    def close(self) -> None: ...


class RemoteWorker:
    """Answers one request at a time. `connect(generation)` starts the worker, and again each replacement."""

    def __init__(self, name: str, connect: Callable[[int], Connection], *, restarts: bool) -> None:
        self._name, self._connect, self._owner = name, connect, os.getpid()
        self._restarts, self._generation = RestartPolicy(restarts), 0
        self._request: tuple[Any, ...] = ()
        self._connection: Connection | None = connect(0)

    def _connected(self) -> Connection:
        if self._connection is None:
            self._generation += 1
            self._connection = self._connect(self._generation)
        return self._connection

    def submit(self, method: str, *arguments: bytes) -> None:
        self._request = (method, *arguments)
        self._connected().send(*self._request)

    def poll(self) -> tuple[int, tuple[Any, int] | None]:
        """Waits a moment. Returns the steps seen meanwhile and, once it is there, the response and its restarts."""
        try:
            steps, response = self._connected().poll()
        except WorkerLostError as loss:
            self._connection = None
            if not (self._request and self._restarts.allows_another()):
                raise SurefootError(f"{self._name} {loss}") from None
            self.submit(*self._request)
            return 0, None
        if response is None:
            return steps, None
        self._request = ()
        return steps, (response.value, self._restarts.take_count())

    def result(self) -> Any:
        while (response := self.poll()[1]) is None:
            pass
        return response[0]

    def apply(self, action: Callable[[Any], list[Any]]) -> list[Any]:
        """What `action` returns for the worker's group of environments."""
        self.submit("apply", cloudpickle.dumps(action))
        return list(cloudpickle.loads(self.result()))

    def close(self) -> None:
        # A forked copy of the parent must leave the parent's workers alone.
        if self._connection and os.getpid() == self._owner:
            connection, self._connection = self._connection, None
            connection.close()


def describe_shard(shard: dict[str, Any]) -> str:
    return f"environments {shard['first']} to {shard['first'] + shard['count'] - 1}"
