"""Folders that are used twice, lost in mid-run or on limited file systems, links, and files of other programs."""

import errno
import json
import os
import shutil
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import surefoot as sf
from helpers import Match

SMALL = {"n_envs": 2, "n_steps": 32, "net_arch": [4], "threads": 1}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def names(folder, pattern="[!.]*"):
    return sorted(path.name for path in Path(folder).glob(pattern))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def steps_in(folder):
    return [json.loads(line)["steps"] for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def assert_holds(folder, agent):
    """The folder has the whole run of `agent`, and resumes."""
    assert steps_in(folder) == [record["steps"] for record in agent.history]
    assert len(Path(folder, "episodes.jsonl").read_text().splitlines()) == agent.history[-1]["episodes"]
    np.testing.assert_array_equal(sf.load(folder).parameters(), agent.parameters())
    with sf.resume(folder) as resumed:
        np.testing.assert_array_equal(resumed.parameters(), agent.parameters())


def group(seeds, **more):
    return sf.train("ppo", "CartPole-v1", seeds=seeds, steps=192, out="run", **SMALL, **more)


def test_overwriting_removes_old_seeds_and_nothing_of_the_users():
    group(4)
    Path("run/seed-3/notes.txt").write_text("mine")
    Path("run/seed-7").mkdir()
    Path("run/seed-7/config.toml").write_text("mine = true")
    Path("run/seed-2").rename("kept")
    Path("run/seed-2").symlink_to("../kept")
    kept = contents("kept")
    group([0, 5], overwrite=True)
    assert names("run") == ["report.html", "seed-0", "seed-3", "seed-5", "seed-7"]
    assert (names("run/seed-3", "*"), names("run/seed-7", "*")) == (["notes.txt"], ["config.toml"])
    assert contents("kept") == kept
    assert [run["seed"] for run in sf.report("run").groups[0]["runs"]] == [0, 5]


def test_a_run_and_a_group_overwrite_each_other_only_when_told():
    group(2), group([2])
    assert names("run", "seed-*") == ["seed-0", "seed-1", "seed-2"]
    Path("run/report.html").unlink()
    with pytest.raises(FileExistsError, match="seed-0"):
        sf.PPO("CartPole-v1", out="run")
    with pytest.raises(ValueError, match="init_policy"):
        group(1, overwrite=True, init_policy="run/seed-2")
    with sf.resume("run/seed-2"), pytest.raises(OSError, match="another run is writing"):
        group(1, overwrite=True)
    assert all(steps_in(f"run/seed-{seed}") == [64, 128, 192] for seed in range(3))
    assert_holds("run", sf.PPO("CartPole-v1", out="run", overwrite=True, **SMALL).learn(128))
    assert not names("run", "seed-*")
    with pytest.raises(ValueError, match="single run"):
        group(1)
    group(2, overwrite=True)
    assert [name for name in names("run") if "tfevents" not in name] == ["report.html", "seed-0", "seed-1"]
    assert len(sf.resume_seeds("run").scores["run"]) == 2


def replace_by_a_run(remove):
    remove()
    sf.PPO("Pendulum-v1", out="run", **SMALL).learn(64).close()
    return contents("run")


@pytest.mark.parametrize("remove", [lambda: shutil.rmtree("run"), lambda: Path("run").rename("moved")])
@pytest.mark.parametrize("when", ["before", 1, 4, "between"])
@pytest.mark.parametrize("checkpoint_seconds", [0, 100])
def test_a_run_that_lost_its_folder_goes_on_beside_the_next_one(remove, when, checkpoint_seconds):
    def at(moment):
        if moment == when:
            theirs.update(replace_by_a_run(remove))

    def train():
        at("before")
        agent.learn(256, lambda record: at(record["iteration"]))
        at("between")
        if when == "between":
            agent.learn(64)

    theirs = {}
    agent = sf.PPO("CartPole-v1", out="run", eval_freq=64, checkpoint_seconds=checkpoint_seconds, **SMALL)
    with pytest.warns(UserWarning, match="goes on in .*run-recovered-1"):
        train()
    agent.close()
    assert contents("run") == theirs
    assert Path(agent.config["out"]).samefile("run-recovered-1")
    assert {"best_policy.safetensors", "report.html"} < set(names("run-recovered-1"))
    assert_holds("run-recovered-1", agent)


@pytest.mark.parametrize("damage", ["emptied", "older copy"])
def test_a_run_fills_its_own_folder_again(damage):
    def interfere(record):
        if record["iteration"] == 1:
            shutil.copytree("run", "copy")
        elif record["iteration"] == 3 and damage == "emptied":
            for name in names("run"):
                Path("run", name).unlink()
        elif record["iteration"] == 3:
            shutil.rmtree("run")
            Path("copy").rename("run")

    assert_holds("run", sf.PPO("CartPole-v1", out="run", **SMALL).learn(320, interfere))


def test_a_folder_that_is_deleted_after_use_stays_deleted():
    trained, resumed = sf.PPO("CartPole-v1", out="runs/a", **SMALL).learn(64), sf.resume("runs/a")
    shutil.rmtree("runs")
    trained.close(), resumed.close()
    assert not Path("runs").exists()


def test_a_group_that_lost_its_folder_leaves_the_next_group_alone():
    class Interfering(Match):
        def step(self, action):
            if not theirs and Path("run/seed-0/policy.safetensors").exists():
                shutil.rmtree("run")
                group(2)
                theirs.update(contents("run"))
            return super().step(action)

    theirs, settings = {}, {"n_envs": 1, "n_steps": 16, "workers": 0, "checkpoint_seconds": 0}
    with pytest.warns(UserWarning, match="could not keep its folder"):
        report = sf.train("ppo", Interfering(), seeds=2, steps=48, out="run", **settings)
    assert contents("run") == theirs
    assert names(report.path.parent) == ["report.html", "seed-0", "seed-1"]
    assert steps_in(report.path.parent / "seed-0") == steps_in(report.path.parent / "seed-1") == [16, 32, 48]


@on_linux
def test_saving_keeps_links_permissions_and_pipes():
    agent = sf.PPO("CartPole-v1", **SMALL)
    Path("store").mkdir()
    Path("store/latest").symlink_to("v1")
    Path("current").symlink_to("store/latest")
    agent.save("current")
    Path("store/v1").write_text("old")
    Path("store/v1").chmod(0o640)
    agent.save("current")
    assert (os.readlink("current"), os.readlink("store/latest"), names("store", "*")) == (
        "store/latest",
        "v1",
        ["latest", "v1"],
    )
    assert Path("store/v1").stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(sf.load("store/v1").parameters(), agent.parameters())
    Path("loop").symlink_to("loop")
    with pytest.raises(OSError, match="loop"):
        agent.save("loop")
    os.mkfifo("pipe")
    reader = threading.Thread(target=lambda: Path("piped").write_bytes(Path("pipe").read_bytes()), daemon=True)
    reader.start(), agent.save("pipe"), reader.join(10)
    assert Path("pipe").is_fifo()
    assert Path("piped").read_bytes() == Path("store/v1").read_bytes()


def test_a_running_tensorboard_follows_a_resume_and_an_overwrite():
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    def assert_shows(agent):
        shown = [(event.step, event.tensor_proto.float_val[0]) for event in board.Reload().Tensors("train/approx_kl")]
        np.testing.assert_allclose(shown, [(record["steps"], record["kl"]) for record in agent.history], rtol=1e-6)

    shutil.copytree(Path(__file__).parent / "saved/0.1.0/frame-stack", "run")
    board = EventAccumulator("run").Reload()
    assert_shows(sf.resume("run").learn(1))
    assert_shows(sf.PPO("CartPole-v1", out="run", overwrite=True, **SMALL).learn(128))
    files, checkpoint = names("run", "*tfevents*"), Path("run/checkpoint.safetensors").read_bytes()
    assert_shows(sf.resume("run").learn(192))
    assert names("run", "*tfevents*") == files
    # As after a kill: the logs have run on from the last checkpoint.
    Path("run/checkpoint.safetensors").write_bytes(checkpoint)
    assert_shows(sf.resume("run").learn(64))
    assert_shows(sf.PPO("Pendulum-v1", out="run", overwrite=True, n_envs=1, n_steps=100).learn(100))
    assert sum(path.stat().st_size > 0 for path in Path("run").glob("*tfevents*")) == 1


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """Runs Python with `file_system.c` preloaded."""
    library = tmp_path_factory.mktemp("preload") / "file_system.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("file_system.c")], check=True)

    def run(code, **limits):
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        env = os.environ | {name: str(value) for name, value in limits.items()}
        line = [sys.executable, "-c", f"import test_folders; test_folders.{code.__name__}()"]
        done = subprocess.run(
            line, env=env | {"LD_PRELOAD": str(library), "PYTHONPATH": paths}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    return run


def work_without_locks_and_sync():
    def overwrite(record):
        if record["iteration"] == 2:
            second.append(sf.PPO("Pendulum-v1", out="a", overwrite=True, **SMALL).learn(64))

    second = []
    with pytest.warns(UserWarning, match="taken by another run"):
        first = sf.PPO("CartPole-v1", out="a", **SMALL).learn(256, overwrite)
    assert_holds("a", second[0]), assert_holds("a-recovered-1", first)
    group(2), group(1, overwrite=True)


def search():
    assert sf.tune("ppo", "CartPole-v1", steps=64, trials=1, trial_seeds=1, fresh_seeds=1, **SMALL).trials == 1


def fail_to_sync():
    with pytest.raises(OSError, match="Input/output"):
        sf.PPO("CartPole-v1").save("policy.safetensors")
    assert not names(".", "*policy*") + names(".", ".partial*")


@on_linux
def test_locks_and_sync_may_be_missing_but_a_failing_disk_is_an_error(limited):
    limited(work_without_locks_and_sync, NO_LOCKS=errno.ENOLCK, NO_SYNC=errno.EINVAL)
    limited(search, NO_LOCKS=errno.ENOSYS, NO_FOLDER_SYNC=errno.EINVAL)
    limited(fail_to_sync, NO_SYNC=errno.EIO)


def work_beside_viewers():
    def view(path):
        shutil.rmtree("open", ignore_errors=True), os.mkdir("open")
        os.link(path, Path("open", Path(path).name))
        return lambda: os.rename("open", f"closed-{time.monotonic()}")

    def new(folder, **more):
        return sf.PPO("CartPole-v1", out=folder, checkpoint_seconds=0, **SMALL, **more).learn(64)

    agent = new("scanned")
    threading.Timer(0.1, view("scanned/checkpoint.safetensors")).start()
    assert_holds("scanned", agent.learn(64))

    agent = new("viewed")
    close = view("viewed/policy.safetensors")
    with pytest.warns(UserWarning, match="tried again"):
        assert_holds("viewed", agent.learn(64, lambda _: close()))

    agent = sf.PPO("CartPole-v1", out="held", **SMALL).learn(64)
    close = view("held/checkpoint.safetensors")
    with pytest.warns(UserWarning, match="goes on in"):
        assert_holds("held-recovered-1", agent.learn(64))
    close()

    # The log has run on from the checkpoint that could not be replaced.
    close = view("held/metrics.jsonl")
    with pytest.warns(UserWarning, match="goes on in"):
        assert_holds("held-recovered-2", sf.resume("held").learn(64))
    close()

    view(next(Path("viewed").glob("*tfevents*")))
    assert_holds("viewed", new("viewed", overwrite=True))


@on_linux
def test_files_that_are_open_elsewhere_cost_no_training(limited):
    limited(work_beside_viewers, IN_USE=Path("open").absolute())


def sparse(path, start=b""):
    Path(path).write_bytes(start)
    os.truncate(path, 6 << 30)
    return path


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@on_linux
def test_a_huge_file_of_another_kind_is_refused_unread():
    size = (6 << 30) - 8 - 128
    header = json.dumps({"weight": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).ljust(128)
    sf.PPO("CartPole-v1", out="run", **SMALL).learn(64).close()
    starts = [b"", struct.pack("<Q", 99_000_000), struct.pack("<Q", 128) + header.encode()]
    before = bytes_read()
    for start in [*starts, Path("run/policy.safetensors").read_bytes()]:
        with pytest.raises(OSError, match="not a Surefoot policy file"):
            sf.load(sparse("huge.safetensors", start))
        sparse("run/checkpoint.safetensors", start)
        with pytest.raises(OSError, match="not a Surefoot checkpoint file"):
            sf.resume("run")
    with pytest.raises(OSError, match="over the limit"):
        sf.PPO(sparse("huge.toml"))
    with pytest.raises(ValueError, match="over the limit"):
        sf.tune("ppo", "CartPole-v1", space="huge.toml")
    sparse("run/metrics.jsonl")
    with pytest.raises(OSError, match="record 1 cannot be read"):
        sf.report("run")
    sparse("run/metrics.jsonl", b'{"loss": 0.5}\n')
    with pytest.raises(OSError, match="holds no run"):
        sf.report("run")
    assert bytes_read() - before < 100e6


def test_a_large_policy_passes_the_check_of_its_header():
    agent = sf.REINFORCE("CartPole-v1", net_arch=[16, 1 << 16, 64], baseline="none")
    agent.save("large.safetensors")
    assert Path("large.safetensors").stat().st_size > 16 << 20
    np.testing.assert_array_equal(sf.load("large.safetensors").parameters(), agent.parameters())
