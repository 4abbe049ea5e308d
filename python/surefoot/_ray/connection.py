"""Finding a Ray, or starting one that keeps to this machine."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator

import ray
from ray._private import node, ray_constants
from ray._private.utils import read_ray_address

from surefoot._native import SurefootError

_CONNECTING = threading.Lock()
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def connect(address: str) -> None:
    """Uses this process's Ray if it has one, and never shuts one down."""
    with _CONNECTING:
        if ray.is_initialized():
            return
        if address == "auto":
            address = os.environ.get("RAY_ADDRESS") or _started_cluster() or "local"
        if address == "local":
            _start()
            return
        try:
            ray.init(address=address, logging_level=logging.WARNING)
        except (ConnectionError, ValueError) as error:
            raise SurefootError(f"there is no Ray at {address!r}: {error}") from error


def _started_cluster() -> str | None:
    """The cluster that this user has joined this machine to with `ray start`, which records its address in a file.

    Ray's own `auto` takes any instance that runs here, also one that another script has started and will end.
    """
    # Ray brings it along, and puts it on the path.
    import psutil

    user = psutil.Process().username()
    for process in psutil.process_iter(["name", "username", "cmdline"]):
        if process.info["username"] == user and (process.info["name"] or "").removesuffix(".exe") == "raylet":
            flags: dict[str, str] = dict(word.partition("=")[::2] for word in process.info["cmdline"] or [])
            address = flags.get("--gcs-address")
            if address and address in (read_ray_address(), read_ray_address(flags.get("--temp_dir"))):
                return address
    return None


def _start() -> None:
    with (
        _private_environment(),
        # Ray read this flag at import. With it on, it swaps a loopback address for one that others can reach.
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reporting off, their process starts and probes cloud metadata addresses.
        _replaced(node.Node, "start_api_server", _no_dashboard),
    ):
        ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", logging_level=logging.WARNING)


@contextlib.contextmanager
def _private_environment() -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(_PRIVATE)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Fails if Ray no longer has the attribute, so that it never starts without the change."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _no_dashboard(self: object, **_: object) -> None:
    vars(self)["_webui_url"] = None
