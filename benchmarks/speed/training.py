"""PPO and TRPO on every shape, beside the peers and the arithmetic limit."""

import statistics

from gymnasium import spaces
from shapes import CG_STEPS, EPOCHS, SHAPES, agent, baselines
from surefoot._spaces import describe_both
from timing import call, figure, in_rust, ratio, row, seconds, table, with_torch


def learner_flop(algorithm, shape):
    """The least arithmetic that an update needs for each step. A first layer has no gradient in its inputs."""
    policy, critic = shape.layer_flop(spaces.flatdim(shape.actions)), shape.layer_flop(1)

    def backward(layers):
        return 2 * sum(layers) - layers[0]

    fitting = sum(critic) + EPOCHS * (sum(critic) + backward(critic))
    if algorithm == "PPO":
        return EPOCHS * (sum(policy) + backward(policy)) + (0 if shape.is_image else fitting)
    # The gradient, a tangent and a backward pass for each Fisher product, and one try of the line search.
    return fitting + 2 * sum(policy) + backward(policy) * (1 + 2 * (CG_STEPS + 1))


def in_rejax(python, shape):
    rate = call(
        "jax_peer",
        "canned",
        python,
        features=shape.observations.shape[0],
        actions=int(spaces.flatdim(shape.actions)),
        is_discrete=isinstance(shape.actions, spaces.Discrete),
        steps=4 * shape.batch,
        net_arch=shape.net_arch,
        n_envs=shape.n_envs,
        **shape.settings("PPO"),
    )
    return shape.batch / rate


def cells(options, algorithm, shape):
    """Each interface beside the peers that have its kind of environment: a compiled one, or one in Python."""
    ours, theirs = agent(algorithm, shape).learn(1, progress_bar=False), baselines(algorithm, shape)
    python = seconds(lambda: ours.learn(1, progress_bar=False), least=0.6)
    others = {"SB3": with_torch(lambda: theirs.learn(1))}
    yield f"{figure(shape.batch / python)}, {ratio(python, others)}"
    spec, settings = describe_both(shape.observations, shape.actions), shape.own_settings(algorithm)
    rust = in_rust(
        "iterate", algorithm=algorithm.lower(), spec=spec, settings=settings | {"n_envs": shape.n_envs}, count=1
    )
    if algorithm == "PPO" and options.rejax_python and len(shape.observations.shape or ()) == 1:
        others["Rejax"] = in_rejax(options.rejax_python, shape)
    yield f"{figure(shape.batch / rust)}, {ratio(rust, others)}"
    learning = python - statistics.median(record["collect_seconds"] for record in ours.history[1:])
    flop, acting = learner_flop(algorithm, shape), sum(shape.layer_flop(spaces.flatdim(shape.actions)))
    yield ", ".join(f"{shape.batch * rate / options.peak:.0%}" for rate in (flop / learning, (flop + acting) / rust))


def main(options):
    for algorithm in ("PPO", "TRPO"):
        table(f"{algorithm}, steps a second", "Python", "Rust", "Of the peak: the learner, and all")
        for shape in SHAPES:
            if options.wants(f"{algorithm}, {shape.name}"):
                row(shape.name, *cells(options, algorithm, shape))
