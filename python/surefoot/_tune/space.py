"""Which settings are searched, and over what."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot._policy import PathLike

if TYPE_CHECKING:
    import optuna

#: For each setting, a list of choices, or a range with `low`, `high` and perhaps a `scale`.
Space = dict[str, Any]
_SCALES = ("linear", "log", "near_one")
_MAX_BYTES = 1 << 20


def _around(value: float, factor: float) -> dict[str, Any]:
    low, high = value / factor, value * factor
    return {"low": max(round(low), 1), "high": round(high)} if isinstance(value, int) else {"low": low, "high": high}


def usual_space(config: Mapping[str, Any], has_continuous_actions: bool) -> Space:
    """Ranges around the defaults in `config`, for those settings that the algorithm uses."""
    space: Space = {
        "gamma": {"low": 0.9, "high": 0.9999, "scale": "near_one"},
        "gae_lambda": {"low": 0.5, "high": 0.999, "scale": "near_one"},
        "clip_range": {"low": 0.05, "high": 0.4},
    }
    factors = {"learning_rate": 10, "n_steps": 4, "n_episodes": 4, "n_epochs": 2, "target_kl": 5, "cg_damping": 10}
    space |= {name: _around(config[name], by) | {"scale": "log"} for name, by in factors.items() if config.get(name)}
    if has_continuous_actions:
        space |= {"log_std_init": {"low": -2.0, "high": 0.5}, "noise_bonus": {"low": 0.0, "high": 0.1}}
    else:
        space["ent_coef"] = {"low": 1e-5, "high": 0.1, "scale": "log"}
    return {name: entry for name, entry in space.items() if name in config}


def read_space(given: PathLike | Mapping[str, Any] | None) -> Space:
    """The user's changes. An empty list leaves a setting at its default, and a plain value fixes it."""
    entries = given or {} if given is None or isinstance(given, Mapping) else _read_file(Path(given))
    for name, entry in entries.items():
        if isinstance(entry, Mapping):
            _check_range(name, entry)
    return {name: entry if isinstance(entry, Mapping | list) else [entry] for name, entry in entries.items()}


def _read_file(path: Path) -> Space:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ValueError(f"{path}: the file is over the limit of {_MAX_BYTES} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _check_range(name: str, entry: Mapping[str, Any]) -> None:
    low, high, scale = entry.get("low"), entry.get("high"), entry.get("scale", "linear")
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low <= high) or set(entry) - {
        "low",
        "high",
        "scale",
    }:
        raise ValueError(f"the range of {name} needs the numbers low and high, in that order, and perhaps a scale")
    if scale not in _SCALES or (scale == "log" and low <= 0) or (scale == "near_one" and high >= 1):
        raise ValueError(f"the scale of {name} must be linear, log (above 0) or near_one (below 1)")


def extremes(entry: Any) -> list[Any]:
    return [entry["low"], entry["high"]] if isinstance(entry, Mapping) else list(entry)


def suggest(trial: "optuna.Trial", name: str, entry: Any, is_count: bool) -> Any:
    if not isinstance(entry, Mapping):
        # By position, since Optuna cannot store a list such as a net_arch.
        return entry[trial.suggest_categorical(name, range(len(entry)))]
    low, high, scale = entry["low"], entry["high"], entry.get("scale")
    if is_count:
        return trial.suggest_int(name, int(low), int(high), log=scale == "log")
    if scale == "near_one":
        return round(1 - float(f"{trial.suggest_float(f'1 - {name}', 1 - high, 1 - low, log=True):.2g}"), 12)
    return min(max(float(f"{trial.suggest_float(name, low, high, log=scale == 'log'):.3g}"), low), high)
