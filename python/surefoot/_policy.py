"""A trained policy."""

import functools
import os
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from surefoot import _native
from surefoot._spaces import rebuild
from surefoot._user_code import FeaturesLike, bind_features

PathLike = str | os.PathLike[str]


class Acting:
    """What agents and policies have in common."""

    _policy: _native.Policy

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for one raw observation, or the actions for a batch, ready for `env.step`.

        Returns `(action, state)` as Stable-Baselines3 does. No policy has memory, so `state` comes back as
        it was given and `episode_start` has no effect. `action_masks` has a flag for each discrete action.
        """
        return self._policy.predict(observation, bool(deterministic), action_masks), state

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

    @functools.cached_property
    def observation_space(self) -> gym.Space[Any]:
        return rebuild(self._policy.spec()["observation_space"])

    @functools.cached_property
    def action_space(self) -> gym.Space[Any]:
        return rebuild(self._policy.spec()["action_space"])


class Policy(Acting):
    """Weights, normaliser, spaces and bounds. It needs no environment, and can be pickled."""

    def __init__(self, native: _native.Policy) -> None:
        self._policy = native

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, self._policy.to_bytes()

    def __repr__(self) -> str:
        return f"<surefoot.Policy from {self.observation_space} to {self.action_space}>"


def _from_bytes(data: bytes, features: object) -> Policy:
    return Policy(_native.Policy.from_bytes(data, features))


def load(path: PathLike, *, features: FeaturesLike | None = None) -> Policy:
    """Reads a policy file, or the policy of a run folder. Nothing in the file is run.

    A policy that was trained with your own feature function needs it again as `features`.
    """
    return Policy(_native.Policy.load(path, bind_features(features, lambda: _native.Policy.spaces_in(path))))
