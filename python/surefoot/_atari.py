"""Atari games with the usual preprocessing, on ale-py's emulator."""

import importlib
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from surefoot import _native
from surefoot._arguments import whole

#: The settings that these games suggest.
DEFAULTS = {"frame_stack": 4, "clip_rewards": True, "terminal_on_life_loss": True}
_ENTRY_POINT = "ale_py.env:AtariEnv"
_SCREEN_SIZE, _NOOP_MAX = 84, 30

Frame = NDArray[np.uint8]


def register(env_id: str) -> None:
    """Makes ale-py's ids known, if `env_id` may be one of them."""
    if env_id in gym.registry or not re.fullmatch(r"ALE/.*|[A-Za-z]+-v[04]", env_id):
        return
    try:
        importlib.import_module("ale_py")
    except ImportError as error:
        if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
            raise ImportError('Atari needs ale-py: pip install "surefoot[atari]"') from error


def preprocessing(spec: EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """`kwargs` with the preprocessing spelled out, or `None` unless they ask for a game from pixels."""
    given = spec.kwargs | kwargs
    if spec.entry_point != _ENTRY_POINT or given.get("obs_type") == "ram":
        return None
    # An id without a frame skip leaves it to the preprocessing.
    frameskip = 4 if spec.kwargs.get("frameskip", 1) == 1 else spec.kwargs["frameskip"]
    return {"frameskip": frameskip, "screen_size": _SCREEN_SIZE, "noop_max": _NOOP_MAX, "press_fire": True} | kwargs


class Atari(gym.Env[Frame, np.int64]):
    """A game as Surefoot trains on it, before the frames are stacked. Other keywords go to ale-py.

    An observation is the brighter of a step's last two screens, grey and shrunk to `screen_size`. An episode is a
    whole game with raw rewards, and begins with up to `noop_max` idle frames. With `press_fire`, games that wait
    for FIRE get it at the start and after each lost life, which `info["lost_life"]` reports.
    """

    def __init__(self, env_id: str | EnvSpec, **kwargs: Any) -> None:
        if isinstance(env_id, str):
            register(env_id)
        spec = gym.spec(env_id) if isinstance(env_id, str) else env_id
        options = preprocessing(spec, kwargs)
        if options is None:
            raise ValueError(f"{spec.id} with these options is no Atari game from pixels")
        if unsupported := [key for key in ("obs_type", "continuous", "sound_obs") if options.get(key)]:
            raise ValueError(f"the preprocessing has no {unsupported[0]}: pass a function that makes the environment")
        skip = options.pop("frameskip")
        skips = skip if isinstance(skip, list | tuple) else (skip, whole("frameskip", skip, 1) + 1)
        self._skips = range(*(whole("frameskip", frames, 1) for frames in skips))
        if not self._skips:
            raise ValueError(f"frameskip {skip} is an empty range")
        self._noop_max, self._press_fire = whole("noop_max", options.pop("noop_max")), options.pop("press_fire")
        side = whole("screen_size", options.pop("screen_size"), 1)
        ale_py = importlib.import_module("ale_py")
        # Otherwise every emulator prints a banner.
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        # The emulator's snapshots leave out the action that would stick, so it is kept here.
        key = "repeat_action_probability"
        self.repeat_action_probability = float((spec.kwargs | options).get(key, 0.25))
        options[key] = 0.0
        game: Any = gym.make(spec, disable_env_checker=True, **options).unwrapped
        self._game = game
        self.ale, self.render_mode = self._game.ale, self._game.render_mode
        self.metadata = self._game.metadata | {"render_fps": 60 / self._skips[len(self._skips) // 2]}
        self._actions = (
            self.ale.getLegalActionSet() if self._game.action_space.n == 18 else self.ale.getMinimalActionSet()
        )
        self._press_fire = self._press_fire and self._game.get_action_meanings()[1] == "FIRE"
        self._screens = np.zeros((2, *self.ale.getScreenDims()), np.uint8)
        self._pair = tuple(self._screens)
        self._shrinker = _native.Shrinker(self._screens.shape[1], self._screens.shape[2], side)
        self._fresh, self._action, self._lives = self.ale.cloneState(), 0, 0
        self.observation_space = gym.spaces.Box(0, 255, (side, side), np.uint8)
        self.action_space = self._game.action_space

    def _play(self, action: int, frames: int, stickiness: float = 0.0) -> float:
        act, reward = self.ale.act, 0
        for left in range(frames, 0, -1):
            if self._action != action and not (stickiness and self.np_random.random() < stickiness):
                self._action = action
            reward += act(self._actions[self._action])
            if left <= 2:
                self.ale.getScreenGrayscale(self._pair[left - 1])
        if frames == 1:
            self._screens[1] = self._screens[0]
        return float(reward)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Frame, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            # The console's own noise goes on from game to game, and a seed has to fix that too.
            self.ale.restoreState(self._fresh)
        self.ale.reset_game()
        self._play(0, int(self.np_random.integers(1, max(self._noop_max, 1) + 1)))
        if self._press_fire:
            self._play(1, self._skips[0])
        self._lives = self.ale.lives()
        return self._shrinker.shrink(self._screens), {"lives": self._lives}

    def step(self, action: np.int64) -> tuple[Frame, float, bool, bool, dict[str, Any]]:
        frames = self._skips[self.np_random.integers(len(self._skips)) if len(self._skips) > 1 else 0]
        reward = self._play(int(action), frames, self.repeat_action_probability)
        lives = self.ale.lives()
        lost_life, self._lives = 0 < lives < self._lives, lives
        if lost_life and self._press_fire:
            # A button that is already down does not count as pressed.
            reward += self._play(0, frames) + self._play(1, frames)
        ended = self.ale.game_over(with_truncation=False), self.ale.game_truncated()
        return self._shrinker.shrink(self._screens), reward, *ended, {"lives": lives, "lost_life": lost_life}

    def snapshot(self) -> tuple[bytes, int, int]:
        return self.ale.cloneState().__getstate__(), self._action, self._lives

    def restore(self, state: tuple[bytes, int, int]) -> None:
        emulator, self._action, self._lives = state
        kind: Any = type(self._fresh)
        moment = kind.__new__(kind)
        moment.__setstate__(emulator)
        self.ale.restoreState(moment)

    def load_game(self) -> None:
        """Makes the emulator read its settings anew."""
        self._game.load_game()
        self._fresh = self.ale.cloneState()

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()
