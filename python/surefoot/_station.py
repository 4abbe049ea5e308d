"""What a worker process and a Ray actor both are: the Rust collection loop on environments of its own."""

import cloudpickle

from surefoot import _native
from surefoot._group import Group, failure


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
            self._group = Group(environments, share["first"], options)
            self.runner = _native.Runner(self._group, share, generation, features)

    def handle(self, kind: str, payload: bytes) -> bytes:
        if self.runner and kind == "serve":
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
