"""What Rust asks of a cluster: see `surefoot::Cluster`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from surefoot._gym_source import pickled
from surefoot._ray.actor import ActorConnection, Broadcast
from surefoot._ray.connection import connect
from surefoot._ray.runs import Job
from surefoot._remote_worker import RemoteWorker, describe_shard
from surefoot._sources import Origin, builtin_source, python_source
from surefoot._worker_host import WorkerHost


def _started_host(recipe: bytes, generation: int) -> WorkerHost:
    host = WorkerHost()
    host.start(recipe, generation)
    return host


def _start_actor(recipe: Callable[[], bytes], shard: dict[str, Any], turn: int, broadcast: Broadcast) -> RemoteWorker:
    def start(generation: int) -> ActorConnection:
        return ActorConnection(functools.partial(_started_host, recipe(), generation), broadcast, turn)

    return RemoteWorker(f"the actor of {describe_shard(shard)}", start, restarts=True)


class Cluster:
    def __init__(self, origin: Origin, address: str) -> None:
        self._origin, self.is_native = origin, origin.gym_source is None
        if not (origin.gym_source.renewable if origin.gym_source else origin.builtin):
            raise ValueError("ray needs to make environments: pass a name, or a function or class that makes one")
        connect(address)
        self.cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)

    def start_actors(
        self, settings: dict[str, Any], shards: list[dict[str, Any]], features: object
    ) -> list[RemoteWorker]:
        if settings["step_timeout"]:
            raise ValueError("step_timeout is for local workers, not for ray")
        gym_source, broadcast = self._origin.gym_source, Broadcast()
        if gym_source is None:
            name, options = self._origin.builtin
            recipes = [functools.partial(pickled, (name, shard, options, features)) for shard in shards]
        else:
            gym_source.configure(settings)
            gym_source.close_spare()
            recipes = [functools.partial(gym_source.recipe, shard, features) for shard in shards]
        actors = [_start_actor(recipe, shards[turn], turn, broadcast) for turn, recipe in enumerate(recipes)]
        if gym_source:
            gym_source.adopt(actors)
        return actors

    def start_run(self, folder: Path, steps: int | None) -> Job:
        origin = self._origin
        if origin.gym_source is None:
            return Job(folder, functools.partial(builtin_source, *origin.builtin), origin.code, steps)
        remake = origin.gym_source.remake()
        return Job(folder, lambda: python_source(remake()), origin.code, steps)
