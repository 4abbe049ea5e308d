"""What a worker process and a Ray actor both are: the Rust collection loop on environments of its own."""

from collections.abc import Callable
from typing import Any

import cloudpickle

from surefoot import _native
from surefoot._group import Group, failure
from surefoot._mirror import Known, Reflection, dumps, loads
from surefoot._streams import keeping_spare_normal


class Request:
    """An action on a worker's group, after an `update` of its view of the script.

    The `known` objects travel by reference. A class that travelled by value would overwrite its twin's methods.
    """

    def __init__(self, action: Callable[[Group], list[Any]], update: bytes | None, known: Known) -> None:
        self._action, self._update, self._known = dumps(action, known), update, known

    def __getstate__(self) -> dict[str, Any]:
        return {"_action": self._action, "_update": self._update}

    def answer_of(self, worker: Any) -> list[Any]:
        return list(loads(worker.apply(self)[0], self._known))

    def __call__(self, group: Group) -> list[bytes]:
        assert group.script
        if self._update:
            group.script.update(self._update)
        results = loads(self._action, known := group.script.known)(group)
        results = [_sendable(result) if isinstance(result, Exception) else result for result in results]
        # Data may have been changed here, so it is sent whole.
        return [dumps(results, {key: value for key, value in known.items() if callable(value)})]


def _sendable(error: Exception) -> Exception:
    try:
        loads(dumps(error, {}), {})
    except Exception:  # noqa: BLE001 (whatever its constructor raises)
        return failure("a worker", error)
    return error


class Station:
    def __init__(self) -> None:
        self._group: Group | None = None
        self.runner: _native.Runner | None = None

    def start(self, recipe: bytes, generation: int) -> None:
        """A recipe's environments are Python's, or the name and options of a built-in one."""
        environments, share, options, features = cloudpickle.loads(recipe)
        if isinstance(environments, str):
            self.runner = _native.Runner(_native.Source.builtin(environments, options), share, generation, features)
        else:
            script = Reflection(environments)
            factories, changes, features = script.payload
            self._group = Group(factories, share["first"], options, changes)
            self._group.script = script
            self.runner = _native.Runner(self._group, share, generation, features)

    def handle(self, kind: str, payload: bytes) -> bytes:
        if self.runner and kind == "serve":
            with keeping_spare_normal():
                return self.runner.serve(payload)
        if self.runner and self._group:
            return bytes(cloudpickle.dumps(self._group.apply(cloudpickle.loads(payload))))
        raise _native.SurefootError("the worker could not make its environments")

    def close(self) -> None:
        if self._group:
            self._group.close()


def portable(error: BaseException, is_start: bool) -> BaseException:
    """`error` in a form that any process can unpickle."""
    is_ours = type(error) is _native.SurefootError or (is_start and type(error) in (ValueError, TypeError))
    return type(error)(str(error)) if is_ours else failure("a worker", error)
