"""A user's module as a function of flat parameters."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surefoot._torch import storage
from surefoot._torch.device import running_on
from surefoot._torch.engine import Engine, Floats, Layout, Pixels, Rows, Tensors, image
from surefoot._torch.output_layer import ADDED, GAIN, added_layer, find_last_linear
from surefoot._torch.working_copy import materialize, state, working_copy

_PREFIX = "module."
_TRIAL_ROWS = 2


class UserModule(Engine):
    """Rust keeps its flat parameters as float32, and its fixed tensors exactly as they are."""

    def __init__(self, module: torch.nn.Module, spec: dict[str, Any], device: torch.device | None) -> None:
        self._original, self._spec = module, spec
        home = next((parameter.device for parameter in module.parameters()), torch.device("cpu"))
        self.device = device or home
        with running_on(home):
            materialize(module, lambda: self._try(module, home))
        with running_on(self.device):
            self._copy = self._working_copy()
            own = state(module)
            if not any(tensor.requires_grad for tensor in module.parameters()):
                raise ValueError(f"the {spec['role']} module has no parameter to learn")
            self._types = state(self._copy)
            self._fixed = {name: tensor.detach().cpu().clone() for name, tensor in own.items() if _is_fixed(tensor)}
            self._place_fixed()
            flat = {_PREFIX + name: storage.real(tensor) for name, tensor in own.items() if name not in self._fixed}
            last = self._last_linear() if spec["role"] == "critic" else None
        if spec["role"] == "critic" and last is None:
            flat[ADDED] = torch.zeros(2, spec["outputs"], device="cpu")
        if spec["constants"]:
            flat["constants"] = torch.tensor(spec["constants"], device="cpu")
        self.values: Floats = np.concatenate([tensor.float().numpy().ravel() for tensor in flat.values()])
        self.shapes = [(name, list(tensor.shape)) for name, tensor in flat.items()]
        ends = itertools.accumulate((tensor.numel() for tensor in flat.values()), initial=0)
        self._spans = dict(zip(flat, itertools.pairwise(ends), strict=True))
        self.output_layer = self._output_layer(last)
        layouts: list[Layout] = [
            (name, shape, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))], self._spans[name][0])
            for name, shape in self.shapes
        ]
        frozen = {_PREFIX + name for name, tensor in own.items() if not tensor.requires_grad}
        super().__init__(self._arguments, self._call, layouts, len(self.values), self.device, frozen)

    def _working_copy(self) -> torch.nn.Module:
        """One trial shows a wrong shape at once."""
        try:
            self._try(copy := working_copy(self._original, self.device, has_doubles=True), self.device)
        except (RuntimeError, TypeError):
            # Apple's GPUs have no float64, and a float64 buffer from NumPy does not fit float32 layers.
            self._try(copy := working_copy(self._original, self.device, has_doubles=False), self.device)
        return copy

    def _try(self, module: torch.nn.Module, device: torch.device) -> None:
        self._input_type = next(
            (parameter.dtype for parameter in module.parameters() if parameter.is_floating_point()), torch.float32
        )
        with torch.no_grad():
            self._check(module(*self._arguments(self._trial_rows(0, device), None)), _TRIAL_ROWS)

    def _trial_rows(self, size: int, device: torch.device) -> Rows:
        """Random inputs, up to `size` times the largest pixel or 1."""
        generator, width = torch.Generator().manual_seed(0), self._spec["inputs"]
        floats, pixels = (
            size * torch.rand(_TRIAL_ROWS, width[kind], generator=generator, dtype=torch.float32, device="cpu")
            for kind in ("floats", "pixels")
        )
        return Rows((255 * pixels).to(device, torch.uint8), floats.to(device))

    def row_work(self) -> int:
        """About how many multiplications a row takes."""
        from torch.utils.flop_counter import FlopCounterMode

        with running_on(self.device), FlopCounterMode(display=False) as counter:
            self._try(self._copy, self.device)
        return int(counter.get_total_flops()) // (2 * _TRIAL_ROWS)

    def _last_linear(self) -> tuple[str, str] | None:
        rows = self._trial_rows(1, self.device)
        learned = {name: tensor for name, tensor in self._types.items() if tensor.requires_grad}
        with torch.no_grad():
            return find_last_linear(self._copy, learned, lambda some: self._run(some, self._arguments(rows, None)))

    def _output_layer(self, last: tuple[str, str] | None) -> tuple[Any, ...] | None:
        """As `surefoot_nn::offload::OutputLayer` has it."""
        if last is not None:
            return *(self._spans[_PREFIX + name] for name in last), 1.0, 0.0
        if ADDED not in self._spans:
            return None
        start, end = self._spans[ADDED]
        return (start, (start + end) // 2), ((start + end) // 2, end), GAIN, 1 / GAIN

    def _arguments(self, rows: Rows, pixels: Pixels) -> tuple[Any, ...]:
        """The observations, and for a Q critic over other than one choice, the actions."""
        slots = self._spec["slots"]
        observations = _nest(self._spec["space"], iter(slots), rows, pixels, self._input_type)
        end = max((slot["span"]["end"] for slot in slots if not slot["is_bytes"]), default=0)
        actions = rows.floats[:, end:].to(self._input_type)
        return (observations, actions) if actions.shape[1] else (observations,)

    def _call(self, tensors: Tensors, arguments: tuple[Any, ...]) -> Tensor:
        own = {name.removeprefix(_PREFIX): tensor for name, tensor in tensors.items() if name.startswith(_PREFIX)}
        outputs = self._run({name: storage.like(tensor, self._types[name]) for name, tensor in own.items()}, arguments)
        return added_layer(outputs, tensors[ADDED]) if ADDED in tensors else outputs

    def _run(self, parameters: Tensors, arguments: tuple[Any, ...]) -> Tensor:
        # A module that writes to its buffers must not make one pass depend on another.
        tensors = parameters | {name: tensor.clone() for name, tensor in self._placed.items()}
        outputs: Tensor = torch.func.functional_call(self._copy, tensors, arguments)
        return outputs.reshape(-1, self._spec["outputs"]).float()

    def _check(self, outputs: object, rows: int) -> None:
        role, width = self._spec["role"], self._spec["outputs"]
        if not (isinstance(outputs, Tensor) and outputs.shape[:1] == (rows,) and outputs.numel() == rows * width):
            found = list(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
            meaning = (
                "the logits of discrete actions, then the means of continuous ones" if role == "policy" else "values"
            )
            raise ValueError(
                f"the {role} module must give [{rows}, {width}] for {rows} observations ({meaning}), not {found}"
            )

    def _place_fixed(self) -> None:
        self._placed = {name: tensor.to(self.device, self._types[name].dtype) for name, tensor in self._fixed.items()}

    def stored(self) -> list[storage.Stored]:
        return [storage.store(_PREFIX + name, tensor) for name, tensor in self._fixed.items()]

    def restore(self, tensors: list[storage.Stored]) -> None:
        """Takes in other values for what `stored` gives, in the same order."""
        with running_on(self.device):
            for (name, own), stored in zip(self._fixed.items(), tensors, strict=True):
                self._fixed[name] = storage.restore(stored, own)
            self._place_fixed()

    def write_back(self, parameters: Floats) -> None:
        """Gives the user's module these `parameters` and the fixed tensors."""
        with torch.no_grad():
            for name, tensor in state(self._original).items():
                if name in self._fixed and tensor.shape == self._fixed[name].shape:
                    tensor.copy_(self._fixed[name])
                elif span := self._spans.get(_PREFIX + name):
                    pair = [2] if tensor.is_complex() else []
                    values = torch.from_numpy(parameters[slice(*span)]).view([*tensor.shape, *pair])
                    tensor.copy_(storage.like(values.clone(), tensor))


def _is_fixed(tensor: Tensor) -> bool:
    """Whether it is a buffer, or a frozen parameter that finite numbers of float32 cannot hold."""
    if not isinstance(tensor, torch.nn.Parameter):
        return True
    return not (tensor.requires_grad or (tensor.is_floating_point() and tensor.itemsize <= 4 and _is_finite(tensor)))


def _is_finite(tensor: Tensor) -> bool:
    return bool(storage.real(tensor).float().isfinite().all())


def _nest(space: dict[str, Any], slots: Iterator[Any], rows: Rows, pixels: Pixels, dtype: torch.dtype) -> Any:
    ((kind, fields),) = space.items()
    if kind == "tuple":
        return tuple(_nest(part, slots, rows, pixels, dtype) for part in fields)
    if kind == "dict":
        return {key: _nest(part, slots, rows, pixels, dtype) for key, part in fields}
    slot = next(slots)
    if slot["picture"]:
        return image(rows, slot, pixels).to(dtype).contiguous()
    values = rows.floats[:, slot["span"]["start"] : slot["span"]["end"]].to(dtype).contiguous()
    return values.reshape(len(values), *fields["shape"] or [1]) if kind == "box" else values
