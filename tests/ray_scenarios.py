"""What `test_ray.py` runs inside its namespaces."""

import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import ray
import surefoot as sf
from helpers import Faulty, Match, Spot, untimed, wait_for
from manual import ROOT, run_commands


def sh(line):
    return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout


def seal():
    assert [line.split()[1] for line in sh("ip -o link").splitlines() if "NOARP" not in line] == ["lo:"]
    sh("ip link set lo up && mount -t tmpfs tmpfs /dev/shm")
    # Ray's sockets need a short path.
    os.environ.update(RAY_TMPDIR="/dev/shm", HOME=str(Path.cwd()))


def same_bits(algorithm, env, steps, **settings):
    with algorithm(env, ray="auto", workers=2, **settings) as remote:
        local = algorithm(env, workers=2, **settings).learn(steps)
        assert untimed(remote.learn(steps).history) == untimed(local.history)
        np.testing.assert_array_equal(remote.parameters(), local.parameters())


def from_the_manual():
    run_commands(ROOT / "docs/clusters.md")
    assert len(list(Path("runs").glob("*/seed-*/policy.safetensors"))) == 2


def on_one_machine():
    # An interface that Ray would pick by default. Its route leads nowhere.
    sh("ip link add out type veth peer name end && ip addr add 10.9.0.1/24 dev out && ip link set out up")
    sh("ip link set end up && ip route add default via 10.9.0.2")
    same_bits(sf.TRPO, "planar/Hopper", 4000, sampling="vine", n_envs=3)
    listening = [line.split()[3] for line in sh("ss -Hltn").splitlines()]
    assert listening
    assert all("127.0.0.1" in address for address in listening), listening
    assert "dashboard.py" not in sh("cat /proc/[0-9]*/cmdline || true")
    # Whoever had tried to get out would have asked for the gateway.
    assert "10.9.0.2" not in sh("ip neigh")
    same_bits(sf.TRPO, Spot, 600, sampling="vine", n_envs=3, n_steps=32, frame_stack=2)

    def bug(*_):
        raise ZeroDivisionError("the user's bug")

    with (
        sf.PPO(lambda: Faulty(bug), ray="auto", workers=1) as agent,
        pytest.raises(sf.SurefootError, match="user's bug"),
    ):
        agent.learn(1)
    doomed = sf.PPO(lambda: Faulty(lambda *_: os._exit(3)), ray="auto", workers=1)
    with doomed, pytest.raises(sf.SurefootError, match="keeps dying"):
        doomed.learn(1)
    assert ray.is_initialized()


class Placed(Match):
    def place(self):
        return ray.util.get_node_ip_address()

    def die(self):
        if self.place() == "10.9.0.2":
            signal.setitimer(signal.ITIMER_REAL, 0.2)

    def step(self, action):
        time.sleep(0.001)
        return super().step(action)


def start_node(address, words, namespaces=""):
    """The node waits for its link, and a tmpfs hides the driver's working folder from it."""
    start = f"{Path(sys.executable).with_name('ray')} start --block --disable-usage-stats --node-ip-address {address}"
    line = f"{start} --object-store-memory 100000000 {words}"
    if namespaces:
        link = f"n{address[-1]}"
        steps = [
            f"until ip link show {link} 2>/dev/null; do sleep 0.05; done",
            f"ip link set lo up && ip addr add {address}/24 dev {link} && ip link set {link} up",
            f"mount -t tmpfs tmpfs /dev/shm && mount -t tmpfs tmpfs {Path.cwd()} && cd /",
        ]
        line = "; ".join([*steps, f"exec {line}"])
    node = subprocess.Popen([*namespaces.split(), "sh", "-c", line], stdout=subprocess.DEVNULL)
    if namespaces:
        wait_for(lambda: os.readlink(f"/proc/{node.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
        sh(f"ip link add b{link} type veth peer name {link} netns {node.pid} && ip link set b{link} master hub up")
    return node


def on_three_nodes():
    sh("ip link add hub type bridge && ip addr add 10.9.0.1/24 dev hub && ip link set hub up")
    # With this file, Ray's head does not ask cloud metadata addresses where it is.
    Path("ray_bootstrap_config.yaml").write_text("{}")
    checks = {
        "RAY_health_check_period_ms": "500",
        "RAY_health_check_timeout_ms": "2000",
        "RAY_health_check_failure_threshold": "3",
    }
    os.environ.update(checks)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    start_node("10.9.0.1", "--head --num-cpus 0 --include-dashboard false")
    wait_for(lambda: ":6379" in sh("ss -Hltn"), 60)
    apart = "unshare --net --pid --fork --kill-child --mount-proc"
    nodes = [start_node(f"10.9.0.{last}", "--address 10.9.0.1:6379 --num-cpus 1", apart) for last in (2, 3)]
    ray.init("10.9.0.1:6379", _node_ip_address="10.9.0.1")
    wait_for(lambda: ray.cluster_resources().get("CPU") == 2, 90)

    sf.PPO("CartPole-v1").learn(1).save("start.safetensors")
    settings = {"init_policy": "start.safetensors", "checkpoint_seconds": 1}
    sf.train("ppo", "CartPole-v1", seeds=2, steps=400_000, out="group", ray="auto", **settings)
    alone = sf.PPO("CartPole-v1", seed=1, **settings).learn(400_000)
    np.testing.assert_array_equal(sf.load("group/seed-1").parameters(), alone.parameters())
    assert 'ray = "auto"' in Path("group/seed-1/config.toml").read_text()
    tuning = sf.tune("ppo", Match, steps=1, trials=2, trial_seeds=1, fresh_seeds=1, out="study", ray="auto")
    assert (tuning.trials, len(list(Path("study").rglob("policy.safetensors")))) == (2, 4)

    with sf.PPO(Placed, ray="auto", workers=2, n_envs=4, n_steps=128, gamma=0.5) as agent:
        assert set(agent.env_method("place")) == {"10.9.0.2", "10.9.0.3"}

        def sabotage(record):
            if record["iteration"] == 2:
                agent.env_method("die")
            if record["iteration"] == 5:
                assert record["restarts"] == 1
                lost = int(agent.env_method("place")[0][-1]) - 2
                subprocess.Popen(["sh", "-c", f"sleep 0.15; kill -9 {nodes[lost].pid}"])

        history = agent.learn(12 * 512, sabotage).history
        assert len(set(agent.env_method("place"))) == 1
    assert [record["steps"] for record in history] == list(range(512, 13 * 512, 512))
    assert history[-1]["restarts"] >= 2
    assert sf.evaluate(agent, Match).mean == 8
    assert ray.is_initialized()


class Seated(Match):
    """Writes down which GPUs its process was given."""

    def __init__(self, log):
        super().__init__()
        with open(log, "a") as file:
            print(os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)

    def node(self):
        return ray.get_runtime_context().get_node_id()


def beside_others():
    from surefoot._ray.connection import _started_cluster

    Path("ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)
    )
    script = "from surefoot._ray.connection import connect; connect('local'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        assert "raylet" in sh("cat /proc/[0-9]*/comm || true")
        assert _started_cluster() is None
        start_node("127.0.0.1", "--head --num-cpus 1 --include-dashboard false --temp-dir /dev/shm/own")
        wait_for(lambda: _started_cluster() == "127.0.0.1:6379", 90)
        stranger.stdin.write(b"\n")

    with pytest.raises((ValueError, sf.SurefootError), match="the cluster has none"):
        sf.train("ppo", "CartPole-v1", seeds=1, steps=1, out="refused", ray="auto", device="cuda")
    assert ray.get_runtime_context().gcs_address == "127.0.0.1:6379"
    # Ray takes a node's word for its GPUs.
    with mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1"):
        start_node("127.0.0.1", "--address 127.0.0.1:6379 --num-cpus 1 --num-gpus 1")
    wait_for(lambda: ray.cluster_resources().get("GPU"), 90)
    log = Path("gpus.txt").absolute()
    sf.train("ppo", lambda: Seated(log), seeds=1, steps=1, out="group", ray="auto", device="auto")
    assert "0" in log.read_text().split()

    # Another job takes the only core of one node.
    holder = ray.remote(num_cpus=1)(Seated).remote(os.devnull)
    busy = ray.get(holder.node.remote())
    with sf.PPO(lambda: Seated(os.devnull), ray="auto", workers=2, n_envs=2) as agent:
        assert busy not in agent.env_method("node")

    ray.shutdown()
    # The head has a client server of its own, on the usual port.
    server = "-m ray.util.client.server --mode legacy --host 127.0.0.1 --port 10002 --address 127.0.0.1:6379"
    subprocess.Popen([sys.executable, *server.split()])
    wait_for(lambda: ":10002" in sh("ss -Hltn"), 60)
    address = "ray://127.0.0.1:10002"
    with sf.PPO("CartPole-v1", ray=address, workers=1) as agent:
        alone = sf.PPO("CartPole-v1").learn(2000)
        np.testing.assert_array_equal(agent.learn(2000).parameters(), alone.parameters())
    sf.train("ppo", "CartPole-v1", seeds=1, steps=2000, out="client", ray=address)
    np.testing.assert_array_equal(sf.load("client/seed-0").parameters(), alone.parameters())


if __name__ == "__main__":
    seal()
    globals()[sys.argv[1]]()
