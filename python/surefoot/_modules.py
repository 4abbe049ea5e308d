"""The user's torch modules, and the device. PyTorch is imported only once one of them is used."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

    from surefoot._torch.engine import Engine
    from surefoot._torch.own import Own

    Module: TypeAlias = torch.nn.Module
else:
    Module = Any


def is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


class Modules:
    """What Rust asks for networks: see `surefoot::networks::Networks`."""

    def __init__(self, policy: Module | None = None, critic: Module | None = None) -> None:
        self.given = {role: module for role, module in (("policy", policy), ("critic", critic)) if module is not None}
        for role, module in self.given.items():
            if not is_module(module):
                raise TypeError(f"{role} must be a torch.nn.Module, not {type(module).__name__}")
        if policy is not None and critic is not None and set(policy.parameters()) & set(critic.parameters()):
            raise ValueError("the policy and the critic share parameters, and each needs its own")
        self._device: str | None = None
        self._wrapped: dict[str, Own] = {}

    def on(self, device: str) -> Self:
        try:
            from surefoot._torch.engine import check_device
        except ImportError as error:
            raise ValueError(f'the setting device needs PyTorch ({error}): pip install "surefoot[torch]"') from error
        self._device = check_device(device)
        return self

    def own(
        self, blueprint: dict[str, Any]
    ) -> "tuple[Engine, list[tuple[str, list[int]]], NDArray[np.float32]] | None":
        if (module := self.given.get(blueprint["role"])) is None:
            return None
        from surefoot._torch.own import Own

        own = self._wrapped[blueprint["role"]] = Own(module, blueprint, self._device)
        return own.engine, [(name, list(shape)) for name, shape, *_ in own.layouts], own.values

    def mirror(self, blueprint: dict[str, Any], layers: dict[str, Any], tensors: Sequence[Any]) -> "Engine":
        from surefoot._torch.builtin import mirror

        return mirror(blueprint, layers, tensors, self._device or "cpu")

    def write_back(self, role: str, parameters: NDArray[np.float32]) -> None:
        """Gives the user's module the weights that have been learned or loaded."""
        if role in self._wrapped:
            self._wrapped[role].write_back(parameters)
