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
from collections.abc import Callable
from typing import IO, Any

import cloudpickle

from surefoot._group import MAX_FAILURES_IN_A_ROW, Group, Options
from surefoot._native import SurefootError

#: The seconds between a worker's signs of life, and between the parent's looks at them.
PULSE_SECONDS = 0.05
_CLOSE_SECONDS = 10.0
_LET_GO_SECONDS = 0.5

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


class _Process:
    """One child, and a thread that empties its pipe."""

    def __init__(self) -> None:
        paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
        command = [sys.executable, "-c", _BOOTSTRAP, str(os.getpid()), *paths]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.answers: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()
        self.heard_at, self.pulse = time.monotonic(), 0
        self._outbox: queue.SimpleQueue[tuple[int, str, Any] | None] = queue.SimpleQueue()
        # Both pipes have threads, so that Ctrl-C can never leave half a message in one.
        for work, pipe in ((self._read, self.child.stdout), (self._write, self.child.stdin)):
            threading.Thread(target=work, args=(pipe,), daemon=True).start()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                message = pickle.load(pipe)
                self.heard_at = time.monotonic()
                if message[1] == "pulse":
                    self.pulse += message[2]
                else:
                    self.answers.put(message)

    def _write(self, pipe: IO[bytes]) -> None:
        # A dead child is noticed by its exit status.
        with contextlib.suppress(OSError), pipe:
            while message := self._outbox.get():
                pickle.dump(message, pipe)
                pipe.flush()

    def send(self, number: int, kind: str, payload: Any) -> None:
        self.heard_at = time.monotonic()
        self._outbox.put((number, kind, payload))

    def stop(self, patience: float) -> None:
        """Asks the child to close its environments and end, and kills it after `patience` seconds."""
        self._outbox.put(None)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(patience)
        finally:
            self.child.kill()
            self.child.wait()

    def lets_go_of(self, number: int) -> bool:
        """Asks the child to end, and says whether it soon gives up the request `number`, as one that hangs does not."""
        self._outbox.put(None)
        with contextlib.suppress(queue.Empty):
            while self.answers.get(timeout=_LET_GO_SECONDS)[0] != number:
                pass
            return True
        return False


class Worker:
    """A worker that answers one request at a time, and is replaced if it dies and that is wanted."""

    def __init__(self, recipe: Callable[[], bytes], share: dict[str, Any], options: Options) -> None:
        self._recipe, self._options, self._owner = recipe, options, os.getpid()
        self._name = f"the worker of environments {share['first']} to {share['first'] + share['count'] - 1}"
        self._number = self._generation = self._failures = self._counted = 0
        self._request: tuple[str, Any] | None = None
        self._start()

    def _start(self) -> None:
        recipe = self._recipe()
        self._process, self._counted, self._ready = _Process(), 0, False
        self._number += 1
        self._process.send(self._number, "start", (recipe, self._generation))
        self._generation += 1

    def submit(self, kind: str, payload: Any) -> None:
        """Sends a request, which cancels any that is still under way."""
        if self._process.child.returncode is not None:
            self._start()
        self._number += 1
        self._request = (kind, payload)
        self._process.send(self._number, kind, payload)

    def poll(self) -> tuple[int, tuple[Any, int] | None]:
        """Waits a moment. Returns the steps seen meanwhile and, once it is there, the answer and its restarts."""
        try:
            number, kind, payload = self._process.answers.get(timeout=PULSE_SECONDS)
        except queue.Empty:
            self._check_health()
            steps, self._counted = self._process.pulse - self._counted, self._process.pulse
            return steps, None
        is_start, self._ready = not self._ready, True
        if kind == "error" and (is_start or number == self._number):
            self._request = None
            raise payload
        if number != self._number:
            return 0, None
        restarts, self._failures, self._request, self._counted = self._failures, 0, None, self._process.pulse
        return 0, (payload, restarts)

    def _check_health(self) -> None:
        process, timeout = self._process, self._options.step_timeout
        if (status := process.child.poll()) is not None:
            cause = f"exit status {status}" + (
                f" ({signal.Signals(-status).name})" if -status in signal.valid_signals() else ""
            )
            fate = f"died with {cause}"
        elif timeout and self._ready and time.monotonic() - process.heard_at > timeout + 2 * PULSE_SECONDS:
            fate = f"hung: a step took longer than the step_timeout of {timeout} s"
        else:
            return
        process.stop(0)
        self._failures += 1
        if not (self._options.restart_crashed and self._request and self._failures <= MAX_FAILURES_IN_A_ROW):
            self._failures, self._request = 0, None
            raise SurefootError(f"{self._name} {fate}")
        self.submit(*self._request)

    def result(self) -> Any:
        while (answer := self.poll()[1]) is None:
            pass
        return answer[0]

    def apply(self, action: Callable[[Group], list[Any]]) -> list[Any]:
        self.submit("apply", cloudpickle.dumps(action))
        return list(cloudpickle.loads(self.result()))

    def close(self) -> None:
        # A forked copy of the parent must leave the parent's workers alone.
        if os.getpid() == self._owner:
            is_idle = self._request is None or self._process.lets_go_of(self._number)
            self._request = None
            self._process.stop(_CLOSE_SECONDS if is_idle else 0)
