"""The user's torch modules, and the device. PyTorch is imported only once one of them is used."""

import importlib.util
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

    from surefoot._torch.engine import Engine
    from surefoot._torch.user_module import UserModule

    Module: TypeAlias = torch.nn.Module
else:
    Module = Any

#: The multiplications in a row from which `device="auto"` takes a GPU. Below that, the trips there cost more.
_GPU_WORK = 1_000_000


def is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _gpu() -> "torch.device | None":
    if importlib.util.find_spec("torch") is None:
        return None
    from surefoot._torch.device import gpu

    return gpu()


class Modules:
    """What Rust asks for networks: see `surefoot::networks::Networks`."""

    def __init__(self, policy: Module | None = None, critic: Module | None = None) -> None:
        self.given = {role: module for role, module in (("policy", policy), ("critic", critic)) if module is not None}
        for role, module in self.given.items():
            if not is_module(module):
                raise TypeError(f"{role} must be a torch.nn.Module, not {type(module).__name__}")
        if policy is not None and critic is not None and set(policy.parameters()) & set(critic.parameters()):
            raise ValueError("the policy and the critic share parameters, and each needs its own")
        self._device: torch.device | None = None
        self._is_auto = False
        self._wrapped: dict[str, UserModule] = {}

    def on(self, device: str) -> Self:
        self._device, self._is_auto = None, device == "auto"
        if not self._is_auto:
            try:
                from surefoot._torch.device import pinned
            except ImportError as error:
                hint = 'pip install "surefoot[torch]"'
                raise ValueError(f"the setting device needs PyTorch ({error}): {hint}") from error
            self._device = pinned(device)
        return self

    def own(self, spec: dict[str, Any]) -> "UserModule | None":
        if (module := self.given.get(spec["role"])) is None:
            return None
        from surefoot._torch.user_module import UserModule

        own = UserModule(module, spec, self._device)
        if self._is_auto and own.device.type == "cpu" and (device := _gpu()) and own.row_work() >= _GPU_WORK:
            own = UserModule(module, spec, device)
        self._wrapped[spec["role"]] = own
        return own

    def mirror(self, spec: dict[str, Any], network: dict[str, Any], tensors: Sequence[Any]) -> "Engine | None":
        device = _gpu() if self._is_auto and network["row_work"] >= _GPU_WORK else self._device
        if device is None:
            return None
        from surefoot._torch.builtin import mirror

        return mirror(spec, network, tensors, device)

    def write_back(self, role: str, parameters: NDArray[np.float32]) -> None:
        """Gives the user's module the weights that have been learned or loaded."""
        if role in self._wrapped:
            self._wrapped[role].write_back(parameters)
