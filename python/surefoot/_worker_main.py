"""The worker process: the Rust collection loop on its own environments, one request at a time."""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
from typing import IO, Any, NoReturn

import cloudpickle

from surefoot import _native
from surefoot._group import Group, failure
from surefoot._workers import PULSE_SECONDS

#: The seconds that an orphaned worker has to close its environments.
_GRACE_SECONDS = 1.0


class _Server:
    def __init__(self, answers: IO[bytes]) -> None:
        self._answers, self._writing = answers, threading.Lock()
        self._inbox: queue.SimpleQueue[tuple[int, str, Any] | None] = queue.SimpleQueue()
        self._group: Group | None = None
        self._runner: _native.Runner | None = None
        # Makes "a newer request has come" and "the runner is cancelled" change together.
        self._turn = threading.Lock()
        self._main_thread, self._busy = threading.get_ident(), False

    def _send(self, number: int, kind: str, payload: Any) -> None:
        with self._writing, contextlib.suppress(BrokenPipeError):
            self._answers.write(pickle.dumps((number, kind, payload)))
            self._answers.flush()

    def listen(self, requests: IO[bytes]) -> None:
        while True:
            try:
                message = pickle.load(requests)
            except (EOFError, pickle.UnpicklingError):
                message = None
            with self._turn:
                self._inbox.put(message)
                if self._runner:
                    self._runner.set_cancelled(True)
            if message is None:
                # The environments should be closed now, not after a step that may take minutes.
                if hasattr(signal, "SIGUSR1"):
                    signal.pthread_kill(self._main_thread, signal.SIGUSR1)
                return

    def abandon(self, *_: object) -> None:
        if self._busy:
            raise KeyboardInterrupt

    def beat(self) -> NoReturn:
        reported = 0
        while True:
            time.sleep(PULSE_SECONDS)
            if self._runner and (pulse := self._runner.pulse()) != reported:
                self._send(0, "pulse", pulse - reported)
                reported = pulse

    def run(self) -> None:
        while message := self._inbox.get():
            number, kind, payload = message
            with self._turn:
                if self._runner:
                    self._runner.set_cancelled(not self._inbox.empty())
            try:
                self._send(number, "answer", self._interruptibly(kind, payload))
            except BaseException as error:  # noqa: BLE001 (the parent raises it)
                is_ours = type(error) is _native.SurefootError or (
                    kind == "start" and type(error) in (ValueError, TypeError)
                )
                self._send(number, "error", type(error)(str(error)) if is_ours else failure("a worker", error))
        if self._group:
            self._group.close()

    def _interruptibly(self, kind: str, payload: Any) -> bytes | None:
        try:
            self._busy = True
            return self._handle(kind, payload)
        finally:
            self._busy = False

    def _handle(self, kind: str, payload: Any) -> bytes | None:
        if kind == "start":
            factories, share, options, features = cloudpickle.loads(payload[0])
            self._group = Group(factories, share["first"], options)
            self._runner = _native.Runner(self._group, share, payload[1], features)
            return None
        if not (self._group and self._runner):
            raise _native.SurefootError("the worker could not make its environments")
        if kind == "serve":
            return self._runner.serve(payload)
        return bytes(cloudpickle.dumps(self._group.apply(cloudpickle.loads(payload))))


def serve(requests: IO[bytes], answers: IO[bytes], parent: int) -> NoReturn:
    _native.die_with_parent(parent, _GRACE_SECONDS)
    server = _Server(answers)
    if hasattr(signal, "SIGUSR1"):
        signal.signal(signal.SIGUSR1, server.abandon)
    threading.Thread(target=server.listen, args=(requests,), daemon=True).start()
    threading.Thread(target=server.beat, daemon=True).start()
    try:
        server.run()
    finally:
        sys.stdout.flush()
    # The daemon threads hold the pipes' locks, which an orderly shutdown would trip over.
    os._exit(0)
