"""A built-in network's list of layers in torch, so that it can learn on another device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from surefoot._torch.engine import Engine, Layout, Pixels, Rows, Tensors, image

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"tanh": torch.tanh, "relu": torch.relu, "elu": functional.elu}


def _convolve(x: Tensor, weight: Tensor, bias: Tensor, stride: int, reaches_edges: bool) -> Tensor:
    """With `reaches_edges`, the strip at each edge that the strides would miss is convolved too."""
    kernel = weight.shape[-1]

    def parts(x: Tensor, axis: int) -> list[Tensor]:
        room = x.shape[axis] - kernel
        return [x, x.narrow(axis, room, kernel)] if reaches_edges and room % stride else [x]

    rows = [
        torch.cat([functional.conv2d(part, weight, bias, stride) for part in parts(row, 3)], 3) for row in parts(x, 2)
    ]
    return torch.cat(rows, 2)


def _apply(layers: list[dict[str, Any]], tensors: Tensors, images: list[Tensor], others: Tensor) -> Tensor:
    """The kinds are those of `surefoot_nn::Layer`."""
    x, features = others, list[Tensor]()
    for layer in layers:
        match layer:
            case {"kind": "image"}:
                x = images[len(features)]
            case {"kind": "convolution", "name": name, "filter": {"stride": stride}, "reaches_edges": reaches_edges}:
                x = _convolve(x, tensors[f"{name}.weight"], tensors[f"{name}.bias"], stride, reaches_edges)
            case {"kind": "flatten"}:
                features.append(x.movedim(1, 3).flatten(1))
            case {"kind": "concatenate"}:
                x = torch.cat([*features, others], 1)
            case {"kind": "dense", "name": name}:
                x = functional.linear(x, tensors[f"{name}.weight"], tensors[f"{name}.bias"])
            case {"kind": "activation", "function": function}:
                x = _ACTIVATIONS[function](x)
            case _:
                raise NotImplementedError(f"the layer {layer['kind']} cannot run in torch: leave device out")
    return x


def mirror(spec: dict[str, Any], network: dict[str, Any], layouts: Sequence[Layout], device: torch.device) -> Engine:
    images = [slot for slot in spec["slots"] if slot["picture"]]
    images.sort(key=lambda slot: (not slot["is_bytes"], slot["span"]["start"]))
    others = max((slot["span"]["end"] for slot in images if not slot["is_bytes"]), default=0)

    def read(rows: Rows, scaling: Pixels) -> tuple[list[Tensor], Tensor]:
        return [image(rows, slot, scaling) for slot in images], rows.floats[:, others:].contiguous()

    def run(tensors: Tensors, inputs: tuple[list[Tensor], Tensor]) -> Tensor:
        return _apply(network["layers"], tensors, *inputs)

    return Engine(read, run, layouts, network["parameters"], device)
