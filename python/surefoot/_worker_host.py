"""What a worker process and a Ray actor both are: the Rust collection loop on environments of its own."""

from collections.abc import Callable
from typing import Any

import cloudpickle

from surefoot import _native
from surefoot._group import Group, failure
from surefoot._script_state import Known, ScriptCopy, dumps, loads
from surefoot._streams import keeping_spare_normal

_NOT_STARTED = "the worker could not make its environments"


class Request:
    """An action on a worker's group, after an `update` of its view of the script.

    The `known` objects travel by reference. A class that travelled by value would overwrite its copy's methods.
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


class WorkerHost:
    def __init__(self) -> None:
        self._group: Group | None = None
        self.worker: _native.RolloutWorker | None = None

    def start(self, recipe: bytes, generation: int) -> None:
        """A recipe's environments are Python's, or the name and options of a built-in one."""
        environments, shard, options, features = cloudpickle.loads(recipe)
        if isinstance(environments, str):
            self.worker = _native.RolloutWorker(
                _native.Source.builtin(environments, options), shard, generation, features
            )
        else:
            script = ScriptCopy(environments)
            factories, changes, features = script.payload
            self._group = Group(factories, shard["first"], options, changes)
            self._group.script = script
            self.worker = _native.RolloutWorker(self._group, shard, generation, features)

    def serve(self, request: bytes) -> bytes:
        if not self.worker:
            raise _native.SurefootError(_NOT_STARTED)
        with keeping_spare_normal():
            return self.worker.serve(request)

    def apply(self, action: bytes) -> bytes:
        if not (self.worker and self._group):
            raise _native.SurefootError(_NOT_STARTED)
        return bytes(cloudpickle.dumps(self._group.apply(cloudpickle.loads(action))))

    def close(self) -> None:
        if self._group:
            self._group.close()


def picklable(error: BaseException, is_start: bool) -> BaseException:
    """`error` in a form that any process can unpickle."""
    is_ours = type(error) is _native.SurefootError or (is_start and type(error) in (ValueError, TypeError))
    return type(error)(str(error)) if is_ours else failure("a worker", error)
