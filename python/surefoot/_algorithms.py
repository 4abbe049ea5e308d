"""The named algorithms. Each only picks parts and defaults for the one loop."""

import contextlib
from typing import Any

from surefoot import _native
from surefoot._agent import Agent
from surefoot._modules import Module
from surefoot._policy import PathLike
from surefoot._sources import EnvLike, Source, reopen_source
from surefoot._user_code import BaselineLike, FeaturesLike, bind


class REINFORCE(Agent):
    """Whole-episode returns and plain gradient steps (Williams 1992)."""

    algorithm = "reinforce"


class ActorCritic(Agent):
    """Plain gradient steps on a Q function learned by expected SARSA (Sutton et al. 2000)."""

    algorithm = "actor-critic"


class A2C(Agent):
    """Frequent small steps on short bootstrapped rollouts."""

    algorithm = "a2c"


class A3C(Agent):
    """A2C from several threads that share parameters and do not wait for each other (Mnih et al. 2016)."""

    algorithm = "a3c"


class NPG(Agent):
    """Natural policy gradient (Kakade 2002)."""

    algorithm = "npg"


class TRPO(Agent):
    """Trust region policy optimisation (Schulman et al. 2015). `sampling="vine"` is the paper's vine."""

    algorithm = "trpo"


class PPO(Agent):
    """Proximal policy optimisation (Schulman et al. 2017)."""

    algorithm = "ppo"


class PolicyGradient(Agent):
    """Any mix of `sampling=`, `target=`, `baseline=` and `update=`."""


CLASSES = {kind.algorithm: kind for kind in (REINFORCE, ActorCritic, A2C, A3C, NPG, TRPO, PPO, PolicyGradient)}


def resume(
    folder: PathLike,
    env: EnvLike | None = None,
    *,
    env_kwargs: dict[str, Any] | None = None,
    features: FeaturesLike | None = None,
    baseline: BaselineLike | None = None,
    policy: Module | None = None,
    critic: Module | None = None,
) -> Agent:
    """The agent of a run folder as it was at its last checkpoint. `learn` goes on from there.

    Your own code is never stored, so pass the environment, features, baseline or modules again if they were yours.
    The `env_kwargs` of the run still apply, and so does what `env_method` and `set_attr` changed.
    """
    if _native.Seeds.open(folder):
        raise ValueError(f"{folder} holds a group of seeds: use resume_seeds, or resume one of its seed-N folders")
    with contextlib.closing(_native.RunToResume(folder)) as run:
        source = reopen_source(folder, run.env, env, env_kwargs)
        return resumed(run, source, features=features, baseline=baseline, policy=policy, critic=critic)


def resumed(run: _native.RunToResume, source: Source, **own: Any) -> Agent:
    with contextlib.closing(source):
        code, modules = bind(source.spec, **own)
        native = run.resume(source.native, code)
    agent = object.__new__(CLASSES[native.status()[0]])
    agent._adopt(native, source, modules)
    return agent
