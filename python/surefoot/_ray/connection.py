"""Finding a Ray, or starting one that keeps to this machine."""

import contextlib
import logging
import os
import threading
from unittest import mock

import ray

from surefoot._native import SurefootError

_CONNECTING = threading.Lock()
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def connect(address: str) -> None:
    """Uses this process's Ray if it has one, and never shuts one down."""
    with _CONNECTING:
        if ray.is_initialized():
            return
        if address != "local":
            try:
                ray.init(address=address, logging_level=logging.WARNING)
                return
            except (ConnectionError, ValueError) as error:
                if address != "auto" or os.environ.get("RAY_ADDRESS"):
                    raise SurefootError(f"there is no Ray at {address!r}: {error}") from error
        _start()


def _start() -> None:
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.dict(os.environ, _PRIVATE))
        # Ray read this flag at import. With it on, it swaps a loopback address for one that others can reach.
        patches.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # Even with the dashboard and usage reporting off, their process starts and probes cloud metadata addresses.
        patches.enter_context(mock.patch("ray._private.node.Node.start_api_server", _no_dashboard))
        ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", logging_level=logging.WARNING)


def _no_dashboard(node: object, **_: object) -> None:
    vars(node)["_webui_url"] = None
