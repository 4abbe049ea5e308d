"""A user's module as a function of flat parameters."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surefoot._torch.engine import Engine, Floats, Layout, Pixels, Tensors, image

_PREFIX = "module."


class Own:
    """It works on a copy in evaluation mode: dropout or a batch's own statistics would falsify probability ratios."""

    def __init__(self, module: torch.nn.Module, blueprint: dict[str, Any], device: str | None) -> None:
        self._original, self._blueprint = module, blueprint
        place = device or next((parameter.device for parameter in module.parameters()), "cpu")
        self._module = copy.deepcopy(module).to(place, torch.float32).eval()
        # One trial shows a wrong shape at once, and gives lazy layers theirs.
        self._width = blueprint["inputs"]
        with torch.no_grad():
            self._checked(self._module(*self._read(torch.zeros(2, self._width, device=place), None)), 2)
        tensors = {_PREFIX + name: tensor for name, tensor in _state(self._module)}
        frozen = {name for name, tensor in tensors.items() if not tensor.requires_grad}
        if len(frozen) == len(tensors):
            raise ValueError(f"the {blueprint['role']} module has no parameter to learn")
        self._types = {name: tensor.dtype for name, tensor in tensors.items()}
        if blueprint["constants"]:
            tensors["constants"] = torch.tensor(blueprint["constants"])
        self.layouts: list[Layout] = []
        size = 0
        for name, tensor in tensors.items():
            self.layouts.append((name, tensor.shape, torch.empty(tensor.shape, device="meta").stride(), size))
            size += tensor.numel()
        self.values: Floats = np.concatenate(
            [tensor.detach().float().cpu().numpy().ravel() for tensor in tensors.values()]
        )
        self.engine = Engine(self._read, self._call, self.layouts, (self._width, size), place, frozen)

    def _read(self, rows: Tensor, pixels: Pixels) -> tuple[Any, ...]:
        """The module's arguments: the observations, and for a Q critic over other than one choice, the actions."""
        slots = self._blueprint["slots"]
        observations = _nest(self._blueprint["space"], iter(slots), rows, pixels)
        end = max(slot["span"]["end"] for slot in slots)
        return (observations, rows[:, end:]) if end < self._width else (observations,)

    def _call(self, tensors: Tensors, arguments: tuple[Any, ...]) -> Tensor:
        state = {name.removeprefix(_PREFIX): tensors[name].to(kind) for name, kind in self._types.items()}
        outputs: Tensor = torch.func.functional_call(self._module, state, arguments)
        return outputs.reshape(-1, self._blueprint["outputs"]).float()

    def _checked(self, outputs: object, rows: int) -> None:
        role, width = self._blueprint["role"], self._blueprint["outputs"]
        if not (isinstance(outputs, Tensor) and outputs.shape[:1] == (rows,) and outputs.numel() == rows * width):
            found = list(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
            meaning = (
                "the logits of discrete actions, then the means of continuous ones" if role == "policy" else "values"
            )
            raise ValueError(
                f"the {role} module must give [{rows}, {width}] for {rows} observations ({meaning}), not {found}"
            )

    def write_back(self, parameters: Floats) -> None:
        values = {
            name.removeprefix(_PREFIX): torch.tensor(parameters[offset : offset + math.prod(shape)]).view(tuple(shape))
            for name, shape, _, offset in self.layouts
            if name != "constants"
        }
        with torch.no_grad():
            for name, tensor in _state(self._original):
                if not torch.nn.parameter.is_lazy(tensor):
                    tensor.copy_(values[name])


def _state(module: torch.nn.Module) -> list[tuple[str, Tensor]]:
    """Buffers too, since a module that is made again may draw other ones."""
    return [*module.named_parameters(), *module.named_buffers()]


def _nest(space: dict[str, Any], slots: Iterator[dict[str, Any]], rows: Tensor, pixels: Pixels) -> Any:
    ((kind, fields),) = space.items()
    if kind == "tuple":
        return tuple(_nest(part, slots, rows, pixels) for part in fields)
    if kind == "dict":
        return {key: _nest(part, slots, rows, pixels) for key, part in fields}
    slot = next(slots)
    if slot["picture"]:
        return image(rows, slot, pixels).contiguous()
    values = rows[:, slot["span"]["start"] : slot["span"]["end"]].contiguous()
    return values.reshape(len(rows), *fields["shape"] or [1]) if kind == "box" else values
