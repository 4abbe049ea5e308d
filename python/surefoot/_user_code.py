"""The user's feature and baseline functions, tied to the spaces of their arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefoot import _native
from surefoot._modules import Modules
from surefoot._spaces import rebuild

FeaturesLike = Callable[[Any, Any], ArrayLike] | ArrayLike
BaselineLike = Callable[[Any], float]


class BoundBaseline:
    def __init__(self, function: BaselineLike, spec: dict[str, Any]) -> None:
        self._function, self.spec = function, spec

    def value(self, observation: Any) -> float:
        return float(np.asarray(self._function(observation)).item())


class BoundFeatures:
    def __init__(self, function: Callable[[Any, Any], ArrayLike], spec: dict[str, Any]) -> None:
        self._function, self.spec = function, spec
        observations, actions = rebuild(spec["observation_space"]), rebuild(spec["action_space"])
        observations.seed(0)
        actions.seed(0)
        self.count = np.size(function(observations.sample(), actions.sample()))

    def features(self, observation: Any, action: Any) -> NDArray[np.float32]:
        features = np.array(self._function(observation, action), np.float32).ravel()
        if features.size != self.count:
            raise ValueError(f"the feature function gave {features.size} values after giving {self.count}")
        return features


def _bind_features(
    features: FeaturesLike | None, spec: Callable[[], dict[str, Any]]
) -> BoundFeatures | NDArray[np.float32] | None:
    if features is None:
        return None
    if callable(features):
        return BoundFeatures(features, spec())
    array = np.array(features, np.float32)
    if array.ndim != 3:
        raise ValueError(f"a feature array has the shape [states, actions, features], not {array.shape}")
    return array


def bind(
    features: FeaturesLike | None, baseline: BaselineLike | None, modules: Modules, spec: Callable[[], dict[str, Any]]
) -> _native.Code:
    """`spec` is asked for the spaces only if a function needs them."""
    bound = None if baseline is None else BoundBaseline(baseline, spec())
    return _native.Code(_bind_features(features, spec), bound, modules)
