"""The call that an interrupted run prints for the user to type next."""

import contextlib
import tomllib
from pathlib import Path
from typing import Any

from surefoot import _native

_OWN_CODE = ("features", "baseline", "policy", "critic")


def resume_call(config: dict[str, Any], steps_left: int) -> str:
    """Python that finishes the run with this `config`, and which of its names stand for the user's own objects."""
    name = None
    with contextlib.suppress(OSError):
        name = tomllib.loads(Path(config["out"], _native.RUN_FILES[0]).read_text("utf-8")).get("env")
    own = ["env"] * (name is None) + [setting for setting in _OWN_CODE if config.get(setting) == "user"]
    # A name that imports a module counts only if the user passes it.
    named = [repr(name)] if name is not None and ":" in name else []
    arguments = ", ".join([repr(config["out"]), *named, *(f"{keyword}={keyword}" for keyword in own)])
    remark = f"  # with your own {' and '.join(own)}" if own else ""
    return f"surefoot.resume({arguments}).learn({max(steps_left, 0)}){remark}"
