"""A trained policy."""

import copy
import functools
import os
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from surefoot import _native
from surefoot._arguments import whole
from surefoot._copies import new_stream
from surefoot._modules import Module, Modules
from surefoot._spaces import rebuild
from surefoot._user_code import FeaturesLike, bind

PathLike = str | os.PathLike[str]


class Acting:
    """What agents and policies have in common."""

    _policy: _native.Policy

    def predict(
        self,
        observation: Any,
        state: Any = ...,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = ...,
    ) -> tuple[Any, Any]:
        """The action for one raw observation, or the actions for a batch, ready for `env.step`.

        Returns `(action, state)` as Stable-Baselines3 does. A policy that was trained with masks needs
        `action_masks`, in any form that an environment may give, unless they are in the observation; `None` allows
        all. A policy with a `frame_stack` takes whole stacks, or single frames with the `state` that it last
        returned; `state=None` starts an episode, and `episode_start` says which rows begin anew. Any other policy
        returns `state` as it was given.
        """
        return self._policy.predict(observation, state, episode_start, bool(deterministic), action_masks)

    def log_prob(self, observation: Any, action: Any, action_masks: Any = None) -> Any:
        """log π(action | observation): a float, or an array for a batch.

        For continuous actions it is the density of the unclipped sample, in the environment's units.
        """
        return self._policy.log_prob(observation, action, action_masks)

    def parameters(self) -> NDArray[np.float32]:
        """A copy of the policy's flat parameters: each layer's weights [outputs, inputs] and bias, then log σ."""
        return self._policy.parameters()

    def save(self, path: PathLike) -> None:
        """Writes the whole policy to one safetensors file."""
        self._policy.save(path)

    def export_onnx(self, path: PathLike, *, action_masks: bool | None = None) -> None:
        """Writes an ONNX graph from a batch of raw observations to their deterministic actions, ready for use.

        With `action_masks` it has one more input, `action_mask`; by default, if `predict` needs that.
        """
        self._policy.export_onnx(path, action_masks)

    @functools.cached_property
    def observation_space(self) -> gym.Space[Any]:
        return rebuild(self._policy.spec()["observation_space"])

    @functools.cached_property
    def action_space(self) -> gym.Space[Any]:
        return rebuild(self._policy.spec()["action_space"])


class Policy(Acting):
    """Weights, normaliser, spaces and bounds. It needs no environment, and can be pickled.

    Each copy samples from a random stream of its own.
    """

    def __init__(self, native: _native.Policy, modules: Modules) -> None:
        self._policy, self._module = native, modules.given.get("policy")
        native.separate(new_stream)

    def set_random_seed(self, seed: int) -> None:
        """Starts the random stream that `predict` samples from."""
        self._policy.reseed(whole("seed", seed))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _policy=self._policy.copy())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # The weights never change, so only the random stream has to differ.
        return copy.copy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (*self._policy.to_bytes(), self._module, os.getpid())

    def __repr__(self) -> str:
        return f"<surefoot.Policy from {self.observation_space} to {self.action_space}>"


def _from_bytes(data: bytes, features: object, module: Module | None, process: int | None = None) -> Policy:
    modules = Modules(module)
    native = _native.Policy.from_bytes(data, _native.Code(features, None, modules))
    native.separate(functools.partial(new_stream, is_from_another_process=process != os.getpid()))
    return Policy(native, modules)


def load(path: PathLike, *, features: FeaturesLike | None = None, policy: Module | None = None) -> Policy:
    """Reads a policy file, or the policy of a run folder. Nothing in the file is run.

    Your own feature function has to be passed again as `features`, and your own torch module as `policy`,
    which then gets the file's weights.
    """
    code, modules = bind(lambda: _native.Policy.spaces_in(path), features, policy=policy)
    native = _native.Policy.load(path, code)
    if policy is not None:
        modules.write_back("policy", native.parameters())
    return Policy(native, modules)
