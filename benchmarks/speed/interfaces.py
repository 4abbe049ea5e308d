"""Every algorithm and operation through Rust, the command line and Python, on CartPole."""

import tempfile
from pathlib import Path

import numpy as np
import surefoot as sf
from timing import by_command, call, duration, figure, flags, in_rust, ratio, row, seconds, table, with_torch

ENV = "CartPole-v1"
#: The network, the environments and the steps of a run.
SIZES = {
    "32, 1": ((32,), 1, 2**19),
    "64x64, 16": ((64, 64), 16, 2**19),
    "100x50x25, 4,096": ((100, 50, 25), 4096, 2**18),
    "256x256, 256": ((256, 256), 256, 2**16),
    "512x512x512, 16": ((512, 512, 512), 16, 2**14),
}
MAX_BATCH = 2**15
FISHER = {"n_steps": 128, "n_critic_updates": 4, "batch_size": 512, "cg_max_steps": 10}
METHODS = {
    "REINFORCE": ("REINFORCE", {"baseline": "none"}),
    "ActorCritic": ("ActorCritic", {}),
    "A2C": ("A2C", {"n_steps": 5}),
    "A3C": ("A3C", {"n_steps": 5}),
    "NPG": ("NPG", FISHER),
    "TRPO": ("TRPO", FISHER),
    "TRPO, vine": ("TRPO", FISHER | {"sampling": "vine"}),
    "PPO": ("PPO", {"n_steps": 128, "batch_size": 512, "n_epochs": 4}),
}


def baselines(algorithm, net_arch, n_envs, **settings):
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env

    kind = getattr(sb3_contrib if algorithm == "TRPO" else stable_baselines3, algorithm)
    return kind("MlpPolicy", make_vec_env(ENV, n_envs), policy_kwargs={"net_arch": list(net_arch)}, **settings)


def peer_rates(options, method, steps, settings):
    if method in ("REINFORCE", "NPG"):
        rollout = {"n_steps": min(128, MAX_BATCH // settings["n_envs"])}
        yield "Tianshou", call("tianshou_peer", "rate", algorithm=method, **rollout | settings)
    if method in ("A2C", "A3C", "TRPO", "PPO"):
        model = baselines(method.replace("3", "2"), **settings)
        least = max(2048, settings["n_envs"] * settings["n_steps"])
        yield "SB3", 1 / with_torch(lambda: model.learn(least)) * model.num_timesteps
    if method == "PPO" and options.rejax_python:
        yield "Rejax", call("jax_peer", "cart_pole", options.rejax_python, steps=steps, **settings)


def train(options, method, size, out):
    (algorithm, settings), (net_arch, n_envs, steps) = METHODS[method], SIZES[size]
    settings = settings | {"net_arch": net_arch, "n_envs": n_envs}
    if "n_steps" in settings:
        least = settings.get("batch_size", 0) // n_envs
        settings["n_steps"] = max(least, min(settings["n_steps"], MAX_BATCH // n_envs))
    own = settings | ({"fisher_fraction": 1.0} if "cg_max_steps" in settings else {})
    name, agents = algorithm.lower().replace("actorc", "actor-c"), []
    times = [
        in_rust("train", algorithm=name, env=ENV, settings=own, count=steps),
        by_command("train", name, ENV, "--steps", steps, "--out", out, "--overwrite", *flags(own)),
        seconds(lambda: agents.append(getattr(sf, algorithm)(ENV, **own).learn(steps, progress_bar=False))),
    ]
    taken = agents[0].num_timesteps
    others = {peer: taken / rate for peer, rate in peer_rates(options, method, steps, settings)}
    row(f"{method}, {size}", *(figure(taken / time) for time in times), ratio(max(times), others) if others else "")


def operations(size, run):
    """Each one's name, its job in Rust, its command and its Python."""
    net_arch, n_envs, _ = SIZES[size]
    sf.PPO(ENV, net_arch=net_arch, n_envs=n_envs, out=run, overwrite=True).learn(2e5, progress_bar=False)
    policy, one, many = sf.load(run), np.full(4, 0.1, np.float32), np.full((4096, 4), 0.1, np.float32)
    evaluation = {"work": "evaluate", "env": ENV, "count": 100}
    yield "100 episodes", evaluation, ["eval", run, "--episodes", 100], lambda: sf.evaluate(policy, ENV, 100)
    yield "predict, 1", {"work": "predict", "count": 1}, None, lambda: policy.predict(one, None, None, True)
    yield "predict, 4,096", {"work": "predict", "count": 4096}, None, lambda: policy.predict(many, None, None, True)
    yield "save", {"work": "save"}, None, lambda: policy.save(run / "copy.safetensors")
    yield "load", {"work": "load"}, None, lambda: sf.load(run)
    graph = run / "policy.onnx"
    yield "export", {"work": "export"}, ["export", run, "--onnx", graph], lambda: policy.export_onnx(graph)
    yield "report", {"work": "report"}, ["report", run], lambda: sf.report(run)


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        table("Steps a second", "Rust", "Command", "Python", "The slowest, over the fastest peer")
        for size in SIZES:
            for method in METHODS:
                if options.wants(f"{method}, {size}"):
                    train(options, method, size, folder)
        table("One call", "Rust", "Command", "Python")
        for size in ("64x64, 16", "256x256, 256"):
            for name, job, words, python in operations(size, Path(folder)):
                if options.wants(f"{name}, {size}"):
                    cells = duration(in_rust(run=folder, **job)), duration(by_command(*words)) if words else ""
                    row(f"{name}, {size}", *cells, duration(seconds(python)))
