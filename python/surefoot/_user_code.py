"""The user's feature and baseline functions, tied to the spaces of their arguments."""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefoot import _native
from surefoot._arguments import plain
from surefoot._modules import Module, Modules, is_module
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
    spec: Callable[[], dict[str, Any]],
    features: FeaturesLike | None = None,
    baseline: BaselineLike | None = None,
    policy: Module | None = None,
    critic: Module | None = None,
) -> tuple[_native.Code, Modules]:
    """`spec` is asked for the spaces only if a function needs them."""
    modules = Modules(policy, critic)
    bound = None if baseline is None else BoundBaseline(baseline, spec())
    return _native.Code(_bind_features(features, spec), bound, modules), modules


def split(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings as Rust reads them, and the keywords among them that pass the user's own code."""
    is_own: dict[str, Callable[[Any], bool]] = {
        "features": lambda value: not (value is None or isinstance(value, str)),
        "baseline": callable,
        "policy": is_module,
        "critic": is_module,
    }
    code = {name: settings[name] for name, test in is_own.items() if name in settings and test(settings[name])}
    values = {name: plain(name, value) for name, value in (settings | dict.fromkeys(code, "user")).items()}
    if values.get("seed", 0) is None:
        values["seed"] = secrets.randbits(31)
    return values, code
