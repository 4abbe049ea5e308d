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

from surefoot import _native
from surefoot._remote_worker import HEARTBEAT_SECONDS
from surefoot._worker_host import WorkerHost, picklable

#: The seconds that an orphaned worker has to close its environments.
_GRACE_SECONDS = 1.0


class _Server(WorkerHost):
    def __init__(self, answers: IO[bytes]) -> None:
        super().__init__()
        self._answers, self._writing = answers, threading.Lock()
        self._inbox: queue.SimpleQueue[tuple[int, str, Any] | None] = queue.SimpleQueue()
        # Makes "a newer request has come" and "the worker is cancelled" change together.
        self._turn = threading.Lock()
        self._main_thread, self._busy = threading.get_ident(), False

    def _send(self, number: int, kind: str, payload: Any) -> None:
        with self._writing, contextlib.suppress(BrokenPipeError):
            pickle.dump((number, kind, payload), self._answers)
            self._answers.flush()

    def listen(self, requests: IO[bytes]) -> None:
        while True:
            try:
                message = pickle.load(requests)
            except (EOFError, pickle.UnpicklingError):
                message = None
            with self._turn:
                self._inbox.put(message)
                if self.worker:
                    self.worker.set_cancelled(True)
            if message is None:
                # The environments should be closed now, not after a step that may take minutes.
                if hasattr(signal, "SIGUSR1"):
                    signal.pthread_kill(self._main_thread, signal.SIGUSR1)
                return

    def abandon(self, *_: object) -> None:
        if self._busy:
            raise KeyboardInterrupt

    def send_heartbeats(self) -> NoReturn:
        reported = 0
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            if self.worker and (heartbeat := self.worker.heartbeat()) != reported:
                self._send(0, "heartbeat", heartbeat - reported)
                reported = heartbeat

    def run(self) -> None:
        while message := self._inbox.get():
            number, method, arguments = message
            with self._turn:
                if self.worker:
                    self.worker.set_cancelled(not self._inbox.empty())
            try:
                self._send(number, "answer", self._interruptibly(method, arguments))
            except BaseException as error:  # noqa: BLE001 (the parent raises it)
                self._send(number, "error", picklable(error, method == "start"))
            # A request holds a whole policy, and must not wait here beside the next one.
            del message, arguments
        self.close()

    def _interruptibly(self, method: str, arguments: tuple[Any, ...]) -> Any:
        try:
            self._busy = True
            return getattr(self, method)(*arguments)
        finally:
            self._busy = False


def serve(requests: IO[bytes], answers: IO[bytes], parent: int) -> NoReturn:
    _native.die_with_parent(parent, _GRACE_SECONDS)
    server = _Server(answers)
    if hasattr(signal, "SIGUSR1"):
        signal.signal(signal.SIGUSR1, server.abandon)
    threading.Thread(target=server.listen, args=(requests,), daemon=True).start()
    threading.Thread(target=server.send_heartbeats, daemon=True).start()
    try:
        server.run()
    finally:
        sys.stdout.flush()
    # The daemon threads hold the pipes' locks, which an orderly shutdown would trip over.
    os._exit(0)
