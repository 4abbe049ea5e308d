"""What Rust asks of a cluster: see `surefoot::Cluster`."""

import functools
from pathlib import Path
from typing import Any

import ray

from surefoot._ray.actors import Actor, Broadcast
from surefoot._ray.connection import connect
from surefoot._ray.runs import Job
from surefoot._sources import Origin, builtin_source, python_source
from surefoot._supply import pickled


class Cluster:
    def __init__(self, origin: Origin, address: str) -> None:
        self._origin, self.is_native = origin, origin.supply is None
        if not (origin.supply.renewable if origin.supply else origin.builtin):
            raise ValueError("ray needs to make environments: pass a name, or a function or class that makes one")
        connect(address)
        self.cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)

    def start_actors(self, settings: dict[str, Any], shares: list[dict[str, Any]], features: object) -> list[Actor]:
        if settings["step_timeout"]:
            raise ValueError("step_timeout is for local workers, not for ray")
        supply, broadcast = self._origin.supply, Broadcast()
        if supply is None:
            name, options = self._origin.builtin
            recipes = [functools.partial(pickled, (name, share, options, features)) for share in shares]
        else:
            supply.configure(settings)
            supply.close_spare()
            recipes = [functools.partial(supply.recipe, share, features) for share in shares]
        actors = [Actor(recipe, shares[turn], turn, broadcast) for turn, recipe in enumerate(recipes)]
        if supply:
            supply.adopt(actors)
        return actors

    def start_run(self, folder: Path, steps: int | None) -> Job:
        origin = self._origin
        if origin.supply is None:
            return Job(folder, functools.partial(builtin_source, *origin.builtin), origin.code, steps)
        remake = origin.supply.remake()
        return Job(folder, lambda: python_source(remake()), origin.code, steps)
