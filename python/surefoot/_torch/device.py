"""Where passes run, and in which arithmetic."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

# The precision and a module's parameters are swapped for all threads, and forward mode has one level for them all.
_TURN = threading.RLock()
_backends: Any = torch.backends
#: What has an `fp32_precision`, each before those that inherit it.
_PRECISIONS = [
    _backends,
    _backends.cudnn,
    _backends.cudnn.conv,
    _backends.cudnn.rnn,
    _backends.cuda.matmul,
    _backends.mkldnn.conv,
    _backends.mkldnn.rnn,
    _backends.mkldnn.matmul,
]


def pinned(device: str) -> torch.device:
    """`device` with its index. A bare `cuda` is each thread's current GPU, and passes run on several threads."""
    try:
        probe = torch.zeros(1, device=device)
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"the device {device!r} cannot be used: {str(error).splitlines()[0]}") from None
    return probe.device


def gpu() -> torch.device | None:
    return pinned("cuda") if torch.cuda.is_available() else None


@contextlib.contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Makes passes the same in every thread and whatever the caller has switched on, and then restores all of that.

    TF32, which cuDNN uses by default, and autocast round differently for each batch size. A probability ratio would
    then not start at 1.
    """
    with _TURN, torch.inference_mode(False), contextlib.ExitStack() as undo:
        # PyTorch only tells the value after inheritance. One that differs from its parent's is its own.
        for owner in _PRECISIONS:
            if (precision := owner.fp32_precision) != "ieee":
                undo.callback(setattr, owner, "fp32_precision", precision)
                owner.fp32_precision = "ieee"
        if torch.amp.is_autocast_available(device.type):
            undo.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))
            undo.enter_context(torch.cuda.stream(torch.cuda.default_stream(device)))
        yield
