"""The parent's side of a worker process.

A worker is a fresh interpreter that never imports the user's script, so no `__main__` guard is needed. It gets
its environments' recipe through cloudpickle, which also carries classes defined in a notebook.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Any

from surefoot._remote_worker import HEARTBEAT_SECONDS, Response, WorkerLostError

_CLOSE_SECONDS = 10.0
_GIVE_UP_SECONDS = 0.5

# The pipes are moved aside before anything is imported, so that nothing can print into them.
_BOOTSTRAP = """\
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:] = sys.argv[2:]
from surefoot._worker_main import serve
serve(requests, answers, int(sys.argv[1]))
"""


class ProcessConnection:
    """One child. Its first response says that it has made the environments of the `recipe`."""

    def __init__(self, recipe: bytes, generation: int, step_timeout: float | None) -> None:
        paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
        command = [sys.executable, "-c", _BOOTSTRAP, str(os.getpid()), *paths]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._inbox: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[tuple[int, str, Any] | None] = queue.SimpleQueue()
        self._step_timeout, self._heard_at, self._has_started = step_timeout, time.monotonic(), False
        #: The number of the last request, and whether its response is still to come.
        self._number, self._is_busy = 0, False
        #: The steps that the child has reported, and those of them that `poll` has passed on.
        self._steps = self._counted = 0
        # Both pipes have threads, so that Ctrl-C can never leave half a message in one.
        for work, pipe in ((self._read, self._child.stdout), (self._write, self._child.stdin)):
            threading.Thread(target=work, args=(pipe,), daemon=True).start()
        self._post("start", (recipe, generation))

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                message = pickle.load(pipe)
                self._heard_at = time.monotonic()
                if message[1] == "heartbeat":
                    self._steps += message[2]
                else:
                    self._inbox.put(message)

    def _write(self, pipe: IO[bytes]) -> None:
        # A dead child is noticed by its exit status.
        with contextlib.suppress(OSError), pipe:
            while message := self._outbox.get():
                pickle.dump(message, pipe)
                pipe.flush()

    def _post(self, method: str, arguments: tuple[Any, ...]) -> None:
        self._number, self._heard_at = self._number + 1, time.monotonic()
        self._outbox.put((self._number, method, arguments))

    def send(self, method: str, *arguments: bytes) -> None:
        self._is_busy = True
        self._post(method, arguments)

    def poll(self) -> tuple[int, Response | None]:
        try:
            number, kind, payload = self._inbox.get(timeout=HEARTBEAT_SECONDS)
        except queue.Empty:
            self._check_health()
            steps, self._counted = self._steps - self._counted, self._steps
            return steps, None
        is_start, self._has_started = not self._has_started, True
        if kind == "error" and (is_start or number == self._number):
            self._is_busy = False
            raise payload
        if number != self._number:
            return 0, None
        self._is_busy, self._counted = False, self._steps
        return 0, Response(payload)

    def _check_health(self) -> None:
        timeout, silence = self._step_timeout, time.monotonic() - self._heard_at
        if (status := self._child.poll()) is not None:
            name = f" ({signal.Signals(-status).name})" if -status in signal.valid_signals() else ""
            fate = f"died with exit status {status}{name}"
        elif timeout and self._has_started and silence > timeout + 2 * HEARTBEAT_SECONDS:
            fate = f"hung: a step took longer than the step_timeout of {timeout} s"
        else:
            return
        self._stop(0)
        raise WorkerLostError(fate)

    def close(self) -> None:
        self._stop(_CLOSE_SECONDS if not self._is_busy or self._gives_up_request() else 0)

    def _gives_up_request(self) -> bool:
        """Asks the child to end, and says whether it soon gives up its request, as one that hangs does not."""
        self._outbox.put(None)
        with contextlib.suppress(queue.Empty):
            while self._inbox.get(timeout=_GIVE_UP_SECONDS)[0] != self._number:
                pass
            return True
        return False

    def _stop(self, seconds: float) -> None:
        """Asks the child to close its environments and end, and kills it after `seconds`."""
        self._outbox.put(None)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
        finally:
            self._child.kill()
            self._child.wait()
