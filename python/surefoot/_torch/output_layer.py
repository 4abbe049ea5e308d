"""The layer through which a user's critic follows the scale of the rewards (van Hasselt et al. 2016)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from surefoot._torch.engine import Tensors

#: The tensor of the layer that follows a module whose own last step is not affine: a row of weights, and one of biases.
ADDED = "output_scale"
#: With it, that layer's one weight moves the output about as fast as the 64 of a built-in critic's last layer do.
GAIN = 8.0


def added_layer(outputs: Tensor, scale: Tensor) -> Tensor:
    """With zeros in `scale`, it changes nothing."""
    return (1 + GAIN * scale[0]) * outputs + GAIN * scale[1]


def find_last_linear(module: nn.Module, learned: Tensors, call: Callable[[Tensors], Tensor]) -> tuple[str, str] | None:
    """The names of the weight and bias of a linear layer whose outputs are the module's, if there is one.

    `call` runs the module with some tensors replaced. Only that can tell, since `forward` may go on after any layer.
    """
    generator, width = torch.Generator().manual_seed(0), call({}).shape[1]
    for path, layer in reversed(list(module.named_modules())):
        weight, bias = (f"{path}.{name}".lstrip(".") for name in ("weight", "bias"))
        if not (isinstance(layer, nn.Linear) and layer.out_features == width and {weight, bias} <= learned.keys()):
            continue
        w, b = (
            torch.randn(learned[name].shape, generator=generator, device="cpu").to(learned[name])
            for name in (weight, bias)
        )
        before = call({weight: w, bias: b})
        errors = (
            call({weight: factor * w, bias: factor * b + shift}) - (factor * before + shift)
            for factor, shift in ((0, -1e3), (0, 1e3), (-1e3, 0))
        )
        if all(error.abs().max() < 1e-3 * (1 + before.abs().max()) for error in errors):
            return weight, bias
    return None
