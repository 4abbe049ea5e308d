"""The copy of a user's module on which passes run."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from surefoot._torch.engine import Tensors


def state(module: nn.Module) -> Tensors:
    """Parameters, and buffers too, since a module that is made again may draw other ones."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {name: tensor for name, tensor in tensors if not nn.parameter.is_lazy(tensor)}


def materialize(module: nn.Module, trial: Callable[[], object]) -> None:
    """Gives lazy layers their shapes, in the user's own module, which could otherwise never get the weights."""
    if not any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        return
    with contextlib.ExitStack() as undo:
        for layer in module.modules():
            undo.callback(setattr, layer, "training", layer.training)
            layer.training = False
        trial()


def working_copy(module: nn.Module, device: torch.device, has_doubles: bool) -> nn.Module:
    """A copy in evaluation mode: dropout or a batch's own statistics would falsify probability ratios.

    Floats become float32, but for those of float64 if it `has_doubles`.
    """

    def converted(tensor: Tensor) -> Tensor:
        if nn.parameter.is_lazy(tensor):
            return tensor
        is_kept = not tensor.is_floating_point() or (has_doubles and tensor.dtype == torch.float64)
        values = tensor.detach().to(device, tensor.dtype if is_kept else torch.float32, copy=True)
        return nn.Parameter(values, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else values

    # Unlike `Module.to`, this keeps a buffer that two layers share as one.
    copies: dict[int, Any] = {id(tensor): converted(tensor) for tensor in [*module.parameters(), *module.buffers()]}
    result = copy.deepcopy(module, copies).eval()
    for layer in result.modules():
        if isinstance(layer, nn.RNNBase):
            vars(layer).update(forward=_without_cudnn()(layer.forward), flatten_parameters=lambda: None)
    return result


@contextlib.contextmanager
def _without_cudnn() -> Iterator[None]:
    """Its recurrent layers have no backward pass in evaluation mode, and none at all under `torch.func`."""
    was_on, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_on
