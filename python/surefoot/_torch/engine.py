"""The three passes of a function of named tensors, by `torch.func`."""

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from surefoot._torch.device import running_on

Floats = NDArray[np.float32]
Tensors = dict[str, Tensor]
#: A tensor's name, shape, strides and offset in the flat parameters.
Layout = tuple[str, Sequence[int], Sequence[int], int]
#: The mean, the scale and the clip of pixels.
Pixels = tuple[Tensor, Tensor, float] | None


@contextlib.contextmanager
def _plain_attention() -> Iterator[None]:
    """The fused kernels for attention have no forward-mode derivative."""
    was_on = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_on)


class Rows(NamedTuple):
    """A network's inputs: the pixels of byte images, and everything else."""

    pixels: Tensor
    floats: Tensor


def image(rows: Rows, slot: dict[str, Any], scaling: Pixels) -> Tensor:
    """The image in `slot` of `rows`, as floats of shape [batch, channels, height, width]."""
    span = slice(slot["span"]["start"], slot["span"]["end"])
    if not slot["is_bytes"]:
        values = rows.floats[:, span]
    elif scaling is None:
        values = rows.pixels[:, span].float() / 255
    else:
        mean, scale, clip = scaling
        values = ((rows.pixels[:, span].float() - mean[span]) * scale[span]).clamp(-clip, clip)
    shape = [slot["picture"][axis] for axis in ("planes", "height", "width", "depth")]
    return values.reshape(-1, *shape).movedim(4, 2).flatten(1, 2)


@dataclass(frozen=True)
class Weights:
    tensors: Tensors
    pixels: Pixels


@dataclass
class Pass:
    function: Callable[[Tensors], Tensor]
    learned: Tensors
    pull_back: Callable[..., tuple[Tensors]]
    shape: torch.Size
    #: Jv, once it has been found from two backward passes.
    push_forward: Callable[..., tuple[Tensor]] | None = None


class Engine:
    """Runs `network(tensors, read(rows, pixels))`. Tensors that are `frozen` get no gradient."""

    def __init__(
        self,
        read: Callable[[Rows, Pixels], Any],
        network: Callable[[Tensors, Any], Tensor],
        layouts: Sequence[Layout],
        parameters: int,
        device: torch.device,
        frozen: Container[str] = (),
    ) -> None:
        self._read, self._network, self._layouts, self._device = read, network, layouts, device
        self._parameters, self._frozen = parameters, frozen
        self._has_forward_mode = True

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _views(self, flat: Tensor) -> Tensors:
        return {name: flat.as_strided(shape, strides, offset) for name, shape, strides, offset in self._layouts}

    def _unflatten(self, flat: Floats) -> Tensors:
        return {
            name: view.clone(memory_format=torch.contiguous_format)
            for name, view in self._views(self._tensor(flat)).items()
        }

    def load(self, parameters: Floats, pixels: tuple[Floats, Floats, float] | None) -> Weights:
        with running_on(self._device):
            scaling = None if pixels is None else (self._tensor(pixels[0]), self._tensor(pixels[1]), pixels[2])
            return Weights(self._unflatten(parameters), scaling)

    def upload(self, count: int, pixels: NDArray[np.uint8], floats: Floats) -> Rows:
        with running_on(self._device):
            return Rows(*(self._tensor(values).reshape(count, len(values) // count) for values in (pixels, floats)))

    def forward(self, weights: Weights, inputs: Rows, rows: NDArray[np.int64]) -> tuple[Floats, Pass]:
        learned = {name: tensor for name, tensor in weights.tensors.items() if name not in self._frozen}

        def function(tensors: Tensors) -> Tensor:
            every = weights.tensors | tensors
            outputs = self._network(every, observations)
            if (constants := every.get("constants")) is None:
                return outputs
            return torch.cat([outputs, constants.expand(len(outputs), -1)], 1)

        with running_on(self._device):
            chosen = self._tensor(rows)
            observations = self._read(Rows(inputs.pixels[chosen], inputs.floats[chosen]), weights.pixels)
            outputs, pull_back, *_ = torch.func.vjp(function, learned)
            return _flat(outputs), Pass(function, learned, pull_back, outputs.shape)

    def backward(self, done: Pass, cotangent: Floats) -> Floats:
        with running_on(self._device):
            (gradients,) = done.pull_back(self._tensor(cotangent).view(done.shape), create_graph=False)
            flat = torch.zeros(self._parameters, dtype=torch.float32, device=self._device)
            views = self._views(flat)
            for name, gradient in gradients.items():
                views[name].copy_(gradient)
            return _flat(flat)

    def tangent(self, done: Pass, direction: Floats) -> Floats:
        with running_on(self._device), _plain_attention():
            changes = {name: change for name, change in self._unflatten(direction).items() if name in done.learned}
            if self._has_forward_mode:
                try:
                    return _flat(torch.func.jvp(done.function, (done.learned,), (changes,))[1])
                except NotImplementedError:
                    self._has_forward_mode = False
            # Fused recurrent cells have no forward mode. Jᵀu is linear in u, so its own backward pass gives Jv.
            if done.push_forward is None:
                outputs, pull_back, *_ = torch.func.vjp(done.function, done.learned)
                done.push_forward = torch.func.vjp(pull_back, torch.zeros_like(outputs))[1]
            return _flat(done.push_forward((changes,), create_graph=False)[0])


def _flat(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().cpu().numpy().ravel()
