"""The `surefoot` command, which here also knows Gymnasium."""

import dataclasses
import os
import sys
from typing import Any, NoReturn

from surefoot import _native
from surefoot._modules import Modules
from surefoot._signals import stop_on_sigterm
from surefoot._sources import open_source
from surefoot._tune.api import tune


def _source(name: str, kwargs: dict[str, Any]) -> _native.Source:
    return open_source(name, kwargs).native


def _tune(keywords: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    result = tune(**keywords)
    return repr(result), dataclasses.asdict(result) | {"is_better": result.is_better}


def main() -> NoReturn:
    # As under `python -m`, so that `my_module:MyEnv-v0` finds a module in the working folder.
    sys.path.append(os.getcwd())
    # The result is written from Rust, so whatever an environment prints cannot get into it.
    sys.stdout = sys.stderr
    with stop_on_sigterm():
        sys.exit(_native.run_command(sys.argv, _source, _tune, _native.Code(None, None, Modules())))
