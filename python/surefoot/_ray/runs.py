"""A whole run in a Ray actor. Its folder travels as bytes, out at the start and back at every checkpoint."""

import copy
import functools
import re
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from surefoot import _native
from surefoot._algorithms import resumed
from surefoot._modules import is_module
from surefoot._ray.actor import ActorConnection, Broadcast
from surefoot._remote_worker import RemoteWorker
from surefoot._sources import Source

Files = dict[str, bytes]
_CONFIG, _CHECKPOINT, _POLICY = _native.RUN_FILES
_START = ".init_policy"
#: What the actor changes to suit itself.
_LOCAL_KEYS = re.compile(rb"^(ray|threads|workers|init_policy|device) = .*$", re.MULTILINE)


def _read(folder: Path) -> Files:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


def _settings(config: bytes) -> dict[str, Any]:
    return tomllib.loads(config.decode("utf-8-sig"))


def _is_on_gpu(value: Any) -> bool:
    return is_module(value) and any(parameter.is_cuda for parameter in value.parameters())


def _device_there(device: str, code: dict[str, Any]) -> str:
    """Ray shows an actor only the GPU that it has given it, so an index means nothing there."""
    if device.startswith("cuda") or (device in ("none", "auto") and any(map(_is_on_gpu, code.values()))):
        return "cuda"
    return device


class _RunInActor:
    def __init__(self, files: Files, remake: Callable[[], Source], code: dict[str, Any], steps: int | None) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        if _START in files:
            line = f"init_policy = '{self._folder / _START}'".encode()
            files[_CONFIG] = re.sub(rb"(?m)^init_policy = .*$", lambda _: line, files[_CONFIG])
        for name, content in files.items():
            (self._folder / name).write_bytes(content)
        run = _native.RunToResume(self._folder)
        run.confine()
        self._agent = resumed(run, remake(), **code)
        self._total = steps or self._agent._agent.budget() or 0

    def advance(self) -> tuple[Files, int, bool]:
        """Trains until a checkpoint is due. Returns the folder, the steps so far, and whether the run is done."""
        agent = self._agent
        end = time.monotonic() + max(agent.config["checkpoint_seconds"], 1.0)
        agent.learn(max(self._total - agent.num_timesteps, 0), lambda _: time.monotonic() < end, progress_bar=False)
        return _read(self._folder), agent.num_timesteps, agent.num_timesteps >= (agent._agent.budget() or 0)

    def close(self) -> None:
        self._agent.close()
        self._scratch.cleanup()


class Job:
    """A lost actor's successor goes on from the last folder that came back."""

    def __init__(self, folder: Path, remake: Callable[[], Source], code: dict[str, Any], steps: int | None) -> None:
        self._files, self._steps = _read(folder), 0
        self._device = _device_there(_settings(self._files[_CONFIG]).get("device", "none"), code)
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        if self._device == "cuda" and not has_gpus:
            raise ValueError('the runs need a GPU, and the cluster has none: add one, or set device to "auto"')
        code = {name: copy.deepcopy(value).cpu() if _is_on_gpu(value) else value for name, value in code.items()}

        def start(_generation: int) -> ActorConnection:
            make = functools.partial(_RunInActor, self._outgoing(), remake, code, steps)
            return ActorConnection(make, Broadcast(), needs_gpu=has_gpus and self._device in ("cuda", "auto"))

        self._remote = RemoteWorker(f"the run {folder}", start, restarts=True)
        self._remote.submit("advance")

    def _outgoing(self) -> Files:
        files = dict(self._files)
        if self._device == "cuda":
            files[_CONFIG] = b'device = "cuda"\n' + re.sub(rb"(?m)^device = .*$|^\xef\xbb\xbf", b"", files[_CONFIG])
        start = _settings(files[_CONFIG]).get("init_policy", "none")
        if start != "none" and _CHECKPOINT not in files:
            # This refuses a large file that is no policy without reading it.
            _native.Policy.spaces_in(start)
            files[_START] = (Path(start, _POLICY) if Path(start).is_dir() else Path(start)).read_bytes()
        return files

    def poll(self) -> tuple[int, bool, Files | None]:
        """Waits a moment. Returns the steps that have come back meanwhile, whether the run is done, and its files."""
        if (answer := self._remote.poll()[1]) is None:
            return 0, False, None
        files, steps, is_done = answer[0]
        if not is_done:
            self._remote.submit("advance")
        self._keep(files)
        fresh, self._steps = steps - self._steps, steps
        return max(fresh, 0), is_done, files

    def _keep(self, files: Files) -> None:
        own = {line[1]: line[0] for line in _LOCAL_KEYS.finditer(self._files[_CONFIG])}
        files[_CONFIG] = _LOCAL_KEYS.sub(lambda line: own.get(line[1], line[0]), files[_CONFIG])
        self._files = files

    def close(self) -> None:
        self._remote.close()
