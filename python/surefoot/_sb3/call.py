"""Recognising a call that was written for SB3, and saying what to write in its place."""

from collections.abc import Iterator
from typing import Any

_POLICIES = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")
_ACTIVATIONS = {"Tanh": "tanh", "ReLU": "relu", "ELU": "elu"}
#: Keywords that only SB3 has, and their names here. Those without one have no counterpart.
_RENAMED = {
    "tensorboard_log": "out",
    "policy_kwargs": None,
    "verbose": None,
    "use_sde": None,
    "sde_sample_freq": None,
    "clip_range_vf": None,
    "stats_window_size": None,
    "rollout_buffer_class": None,
    "rollout_buffer_kwargs": None,
    "rms_prop_eps": None,
    "use_rms_prop": None,
    "sub_sampling_factor": None,
    "_init_setup_model": None,
}


def _is_policy(value: object) -> bool:
    if isinstance(value, type):
        return any(kind.__module__.startswith("stable_baselines3.") for kind in value.__mro__)
    return isinstance(value, str) and value in _POLICIES


def _translated(keywords: dict[str, Any]) -> Iterator[tuple[str, str | None, Any]]:
    """Each of SB3's keywords, with its name here if it has one, and its value here."""
    for name, value in keywords.items():
        match name, value:
            case _, None:
                pass
            case "policy_kwargs", dict():
                yield from _translated_policy(value)
            case "use_rms_prop", _:
                yield name, "optimizer", "rmsprop" if value else "adam"
            case "sub_sampling_factor", int() if value > 0:
                yield name, "fisher_fraction", 1 / value
            case _:
                yield name, None if callable(value) and name != "baseline" else _RENAMED.get(name, name), value


def _translated_policy(keywords: dict[str, Any]) -> Iterator[tuple[str, str | None, Any]]:
    for name, value in keywords.items():
        match name, value:
            case "net_arch", {"pi": policy, "vf": critic} if policy == critic:
                yield name, name, policy
            case ("net_arch", list()) | ("log_std_init", _):
                yield name, name, value
            case "activation_fn", type() if value.__name__ in _ACTIVATIONS:
                yield name, "activation", _ACTIVATIONS[value.__name__]
            case _:
                yield name, None, value


def refuse_sb3_call(algorithm: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Raises a `TypeError` with the Surefoot call, if these are the arguments of one of SB3's constructors."""
    names_policy = bool(arguments) and _is_policy(arguments[0])
    if not (names_policy or _is_policy(keywords.get("policy")) or _RENAMED.keys() & keywords.keys()):
        return
    keywords = {name: value for name, value in keywords.items() if not (name == "policy" and _is_policy(value))}
    env, *rest = arguments[names_policy:] or [keywords.pop("env", None)]
    # SB3 takes these by position too.
    keywords = dict(zip(("learning_rate", "n_steps"), rest, strict=False)) | keywords
    words, lost = [repr(env) if isinstance(env, str) else "env"], []
    for old, name, value in _translated(keywords):
        if name is None:
            lost.append(old)
        else:
            words.append(f"{name}={value!r}")
    without = f"It leaves out {', '.join(lost)}, for which Surefoot has no like setting or value. " if lost else ""
    raise TypeError(
        f"this is a call for Stable-Baselines3. In Surefoot it is\n\n    sf.{algorithm}({', '.join(words)})\n\n"
        f'{without}The manual\'s page "Coming from Stable-Baselines3" lists the settings whose meanings differ.'
    )
