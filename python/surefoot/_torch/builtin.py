"""The built-in networks, layer for layer, so that they can learn on another device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from surefoot._torch.engine import Engine, Layout, Pixels, Tensors, image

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


def mirror(
    blueprint: dict[str, Any], layers: dict[str, Any], layouts: Sequence[Layout], device: torch.device
) -> Engine:
    activation = _ACTIVATIONS[layers["activation"]]
    images = sorted((slot for slot in blueprint["slots"] if slot["picture"]), key=lambda slot: slot["span"]["start"])
    depth = sum(name.startswith("layers.") for name, *_ in layouts) // 2

    def read(rows: Tensor, pixels: Pixels) -> list[Tensor]:
        return [*(image(rows, slot, pixels) for slot in images), rows[:, images[-1]["span"]["end"] if images else 0 :]]

    def network(tensors: Tensors, parts: list[Tensor]) -> Tensor:
        features = list(parts)
        for tower, filters in enumerate(layers["filters"]):
            x = parts[tower]
            for index, (_, _, stride) in enumerate(filters):
                name = f"images.{tower}.{index}"
                weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
                x = activation(_convolve(x, weight, bias, stride, images[tower]["reaches_edges"]))
            features[tower] = x.movedim(1, 3).flatten(1)
        x = torch.cat(features, 1)
        for index in range(depth):
            x = functional.linear(
                activation(x) if index else x, tensors[f"layers.{index}.weight"], tensors[f"layers.{index}.bias"]
            )
        return x

    return Engine(read, network, layouts, (blueprint["inputs"], layers["parameters"]), device)
