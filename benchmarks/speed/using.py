"""Acting, scoring, saving, loading and exporting, beside Stable-Baselines3, ONNX Runtime and PyTorch."""

import os
import tempfile
import warnings
from pathlib import Path

import surefoot as sf
from gymnasium.vector.utils import batch_space
from interfaces import ENV
from interfaces import baselines as cart_pole_baselines
from shapes import SHAPES, agent, baselines
from timing import duration, in_rust, ratio, row, seconds, table, with_torch

NAMES = ["64x64", "100x50x25", "256x256", "512x512x512", "1,000 features", "2,000 discrete actions", "3x40x40 image"]
MANY = 4096


def in_onnx_runtime(graph, observations):
    import onnxruntime

    def timed(threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(graph, options)
        return seconds(lambda: session.run(None, {"observation": observations}))

    return min(timed(threads) for threads in (os.cpu_count(), 1))


def predict(ours, theirs, graph, observations):
    given = observations if len(observations) > 1 else observations[0]
    others = {"SB3": with_torch(lambda: theirs.predict(given, deterministic=True))}
    others["ORT"] = in_onnx_runtime(graph, observations)
    return seconds(lambda: ours.predict(given, deterministic=True)), others


def write_durably(path, data):
    """What any save that survives a power cut has to do."""
    with open(partial := path.with_suffix(".partial"), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    os.fsync(folder := os.open(path.parent, os.O_RDONLY))
    os.close(folder)


def export_with_torch(model, observations, path):
    import torch

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.policy, (torch.as_tensor(observations), True), path, dynamo=False)


def cells(options, shape, folder):
    ours, theirs = agent("PPO", shape).learn(1, progress_bar=False), baselines("PPO", shape)
    many, own_file, other_file = batch_space(shape.observations, MANY).sample(), folder / "ours", folder / "theirs"
    graph = folder / "graph.onnx"
    export = seconds(lambda: ours.export_onnx(graph))

    def cell(own, others, note=""):
        return f"{duration(own)}, {ratio(own, others)}{note}"

    own, others = predict(ours, theirs, graph, many[:1])
    yield cell(own, others, f", {in_rust('read', count=len(ours.parameters())) / own:.0%}")
    own, others = predict(ours, theirs, graph, many)
    flop = MANY * sum(shape.layer_flop(getattr(shape.actions, "n", None) or shape.actions.shape[0]))
    yield cell(own, others, f", {flop / own / options.peak:.0%}")
    own, data = seconds(lambda: ours.save(own_file)), own_file.read_bytes()
    disk = seconds(lambda: write_durably(own_file, data))
    yield cell(own, {"SB3": with_torch(lambda: theirs.policy.save(other_file))}, f", {disk / own:.0%}")
    yield cell(seconds(lambda: sf.load(own_file)), {"SB3": with_torch(lambda: theirs.policy.load(other_file, "cpu"))})
    yield cell(export, {"PyTorch": with_torch(lambda: export_with_torch(theirs, many[:1], graph))})


def evaluation():
    from stable_baselines3.common.evaluation import evaluate_policy

    ours, theirs = sf.PPO(ENV).learn(1e5, progress_bar=False), cart_pole_baselines("PPO", (64, 64), 16)
    own = seconds(lambda: sf.evaluate(ours, ENV, 320)) / sum(sf.evaluate(ours, ENV, 320).lengths)
    lengths = []

    def work():
        lengths.append(sum(evaluate_policy(theirs, theirs.env, 320, return_episode_rewards=True)[1]))

    print(f"\nA step of evaluation: {duration(own)}, {ratio(own, {'SB3': with_torch(work) / lengths[-1]})}")


def main(options):
    predicting = "predict, 1; of the rate of reading the weights", f"predict, {MANY:,}; of the peak"
    table("Shape", *predicting, "save; of the disk's rate", "load", "export")
    for shape in SHAPES:
        if shape.name in NAMES and options.wants(shape.name):
            with tempfile.TemporaryDirectory() as folder:
                row(shape.name, *cells(options, shape, Path(folder)))
    if options.wants("evaluation"):
        evaluation()
