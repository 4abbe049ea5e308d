"""The agent: a policy, its environments, and the means to improve it."""

import contextlib
import difflib
import functools
import os
import sys
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefoot import _native
from surefoot._arguments import plain, whole
from surefoot._follow_up import resume_call
from surefoot._gym_source import GymSource
from surefoot._modules import Modules
from surefoot._policy import Acting, Policy
from surefoot._report import Report
from surefoot._sb3.call import refuse_sb3_call
from surefoot._signals import stop_on_sigterm
from surefoot._sources import EnvLike, Source, open_source
from surefoot._user_code import BaselineLike, FeaturesLike, bind, split

Record = dict[str, Any]


@dataclass(eq=False)
class Batch:
    """One iteration's data: a row per state, in time order within each environment.

    `Agent.update` learns from `advantages`, which you may rewrite; the other arrays are copies to look at.
    With vine sampling, `actions`, `log_probs` and `advantages` have a second axis for the branches.
    """

    observations: Any
    #: As sampled: in the environment's units, before clipping.
    actions: Any
    log_probs: NDArray[np.float32]
    #: In the environment's units. The update normalises them afterwards, if `normalize_advantage` is on.
    advantages: NDArray[np.float32]
    rewards: NDArray[np.float64]
    #: What the critic said (empty without one), and the targets that it learns.
    values: NDArray[np.float32]
    returns: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    env_indices: NDArray[np.int64]
    episode_steps: NDArray[np.int64]
    _handle: _native.Batch = field(repr=False)

    def __len__(self) -> int:
        return len(self.rewards)


class Agent(Acting):
    """The base of every algorithm. Each setting of `surefoot list settings` is a keyword.

    `env` is a name (built in, or any Gymnasium id), a function or class that makes an environment, a list of
    such functions, one `gymnasium.Env`, a `gymnasium.vector.VectorEnv` or SB3's `VecEnv`. Besides the names of the
    supplied parts, `features` takes φ(obs, action) as a function or an array, `baseline` takes a function of obs,
    and `policy` and `critic` take a `torch.nn.Module`.
    """

    algorithm: ClassVar[str] = "policy-gradient"

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # Here, because `__init__` would refuse SB3's two positional arguments with no word of why.
        if cls.__init__ is Agent.__init__:
            refuse_sb3_call(cls.__name__, arguments, keywords)
        return super().__new__(cls)

    def __init__(
        self,
        env: EnvLike,
        *,
        env_kwargs: dict[str, Any] | None = None,
        features: str | FeaturesLike | None = None,
        baseline: str | BaselineLike | None = "value",
        **settings: Any,
    ) -> None:
        source = open_source(env, env_kwargs)
        values, own = split(settings | {"baseline": baseline} | ({} if features is None else {"features": features}))
        with contextlib.closing(source):
            code, modules = bind(source.spec, **own)
            self._adopt(_native.Agent(self.algorithm, source.native, values, code), source, modules)

    def _adopt(self, native: _native.Agent, source: Source, modules: Modules) -> None:
        self._agent, self._policy, self._modules = native, native.policy, modules
        self._gym_source = source.gym_source and source.gym_source.latest
        self._history: list[Record] = []
        self._kept: dict[str, Any] = {}
        self._config = native.status()[1]
        self._close = weakref.finalize(self, _close_if_idle, native, os.getpid())
        self._catch_up()
        self._write_back()

    def __setattr__(self, name: str, value: object) -> None:
        # A subclass of the user's may keep attributes of its own, as long as they do not pass for settings.
        is_own = type(self).__module__.partition(".")[0] != "surefoot" and name not in _native.Agent.setting_names()
        if not (name.startswith("_") or hasattr(type(self), name) or is_own):
            close = difflib.get_close_matches(name, _native.Agent.setting_names(), 1)
            example = f"{close[0]}=..." if close else "learning_rate=1e-4"
            raise AttributeError(f"an agent has no attribute {name!r}: to change a setting, call agent.set({example})")
        super().__setattr__(name, value)

    def _training(self) -> contextlib.AbstractContextManager[None]:
        return self._gym_source.training(self._agent.abandon_episodes) if self._gym_source else contextlib.nullcontext()

    def _write_back(self) -> None:
        if "policy" in self._modules.given:
            self._modules.write_back("policy", self.parameters())
        if "critic" in self._modules.given:
            self._modules.write_back("critic", self._critic().parameters())

    def _catch_up(self) -> None:
        self._history += self._agent.records_from(len(self._history))
        for notice in self._agent.take_notices():
            warnings.warn(notice, stacklevel=4)

    def _ask(self, name: str) -> Any:
        """Something that the agent knows, or knew when it was closed."""
        return self._kept[name] if self._kept else getattr(self._agent, name)()

    @property
    def config(self) -> dict[str, Any]:
        """Every setting that applies, resolved."""
        return dict(self._config)

    @property
    def history(self) -> list[Record]:
        """A dictionary per iteration (or round of tiny ones), as in `metrics.jsonl`."""
        return self._history

    @property
    def num_timesteps(self) -> int:
        return int(self._history[-1]["steps"]) if self._history else 0

    @property
    def episodes(self) -> list[Record]:
        """The latest episodes, up to 10,000, as in `episodes.jsonl`."""
        return list(self._ask("episodes"))

    @property
    def policy(self) -> Policy:
        """A copy of the policy as it is now."""
        return Policy(self._policy.copy(), self._modules)

    @property
    def best_policy(self) -> Policy | None:
        """The policy that did best in periodic evaluation."""
        best = self._ask("best_policy")
        return None if best is None else Policy(best, self._modules)

    def learn(
        self,
        total_timesteps: float,
        callback: Callable[[Record], bool | None] | None = None,
        progress_bar: bool | None = None,
    ) -> Self:
        """Trains for at least `total_timesteps` more steps, in whole iterations.

        `callback` gets each iteration's record, and stops the run by returning `False`. After Ctrl-C or an
        error the agent is as it was at its last record, and its run folder is saved.
        """
        total = self.num_timesteps + whole("total_timesteps", total_timesteps)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {type(callback).__name__}")
        bar = bar_target(progress_bar)
        with stop_on_sigterm(), contextlib.ExitStack() as cleanup:
            self._agent.begin(total, bar)
            cleanup.push(functools.partial(self._finish, bar is not None))
            self._config = self._agent.status()[1]
            while self._advance(pauses=callback is not None) and callback:
                verdict: object = callback(dict(self._history[-1]))
                if verdict is False or verdict is np.False_:
                    break
        return self

    def _advance(self, pauses: bool) -> bool:
        """Trains to the budget, or if it `pauses` to the next record. Says whether it has paused."""
        with self._training():
            while self._agent.advance():
                self._catch_up()
                if pauses:
                    return True
        return False

    def set(self, **settings: Any) -> None:
        """Changes settings from the next iteration on, from a callback too. Those that shape the run are refused."""
        self._agent.set({name: plain(name, value) for name, value in settings.items()})
        self._config = self._agent.status()[1]

    def _finish(self, showed_bar: bool, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self._agent.finish()
        finally:
            self._config = self._agent.status()[1]
            self._catch_up()
            self._write_back()
        if showed_bar:
            print(file=sys.stderr)
        if kind and not issubclass(kind, Exception) and self._config["out"]:
            call = resume_call(self._config, (self._agent.budget() or 0) - self.num_timesteps)
            print(f"Saved at {self.num_timesteps:,} steps. To go on: {call}", file=sys.stderr)

    def report(self) -> Report:
        """The run's curves, score and diagnosis so far."""
        return Report(self._ask("report"))

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def collect(self) -> Batch:
        """Collects and estimates one iteration's batch. Nothing is learned or counted until `update`."""
        with self._training():
            native = self._agent.collect()
        return Batch(**native.arrays(), _handle=native)

    def update(self, batch: Batch) -> Record:
        """Finishes the iteration that `collect` began, and returns its record."""
        if not isinstance(batch, Batch):
            raise TypeError(f"batch must be what collect returns, not {type(batch).__name__}")
        advantages = np.array(batch.advantages, np.float32)
        if advantages.shape != batch.log_probs.shape:
            raise ValueError(f"advantages must keep the shape {batch.log_probs.shape}, not {advantages.shape}")
        try:
            self._agent.update(batch._handle, advantages.ravel())
        finally:
            self._catch_up()
            self._write_back()
        return dict(self._history[-1])

    def set_parameters(self, values: ArrayLike) -> None:
        """Replaces the policy's flat `parameters`."""
        vector = np.array(values, np.float32)
        if vector.ndim != 1:
            raise ValueError(f"the parameters are a flat vector, not an array of shape {vector.shape}")
        self._agent.set_parameters(vector)
        self._write_back()

    def _critic(self) -> _native.ValueFunction:
        critic: _native.ValueFunction | None = self._ask("value_function")
        if critic is None:
            raise _native.SurefootError("this agent has no critic: neither its target nor its baseline needs one")
        return critic

    def value(self, observation: Any) -> Any:
        """The critic's estimate in the environment's reward units: a float, or an array for a batch."""
        return self._critic().values(observation)

    def action_values(self, observation: Any) -> NDArray[np.float32]:
        """Q of every action, for a Q critic over a `Discrete` space."""
        return self._critic().action_values(observation)

    def _with_envs(self, action: Callable[[GymSource], list[Any]]) -> list[Any]:
        if self._gym_source is None:
            raise _native.SurefootError(
                "a built-in environment has no Python methods: pass a function that makes Gymnasium's"
            )
        return list(self._agent.change_envs(functools.partial(action, self._gym_source), self._gym_source))

    def env_method(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Calls a method of each training environment, in workers too, and returns the results.

        What it changes also holds in periodic evaluation, after a restart and after a resume, without another call.
        """
        return self._with_envs(lambda gym_source: gym_source.change(name, args, kwargs))

    def get_attr(self, name: str) -> list[Any]:
        """An attribute of each training environment."""
        return self._with_envs(lambda gym_source: gym_source.read(name))

    def set_attr(self, name: str, value: Any) -> None:
        """Sets an attribute of each training environment. The change lasts as those of `env_method` do."""
        self._with_envs(lambda gym_source: gym_source.change(name, (value,), None))

    def close(self) -> None:
        """Saves the run and closes the environments and workers. The agent can still predict and save."""
        if self._close.alive:
            self._kept = {name: self._ask(name) for name in ("episodes", "best_policy", "value_function", "report")}
            self._close.detach()
            self._agent.close()
            if self._gym_source:
                self._gym_source.close_given()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<surefoot.{type(self).__name__} after {self.num_timesteps:,} steps>"


def bar_target(wanted: bool | None) -> bool | None:
    """`None` for no progress bar, and otherwise whether it goes to a terminal."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return is_terminal if (is_terminal or "ipykernel" in sys.modules if wanted is None else wanted) else None


def _close_if_idle(native: _native.Agent, owner: int) -> None:
    # A forked copy must not save over its parent's run, and at exit a daemon thread may still be training.
    if os.getpid() == owner:
        with contextlib.suppress(_native.SurefootError):
            native.close()
