"""The examples run, and so do the manual's blocks. Cargo runs those in Rust."""

import re
import runpy
from pathlib import Path

import pytest
import surefoot as sf
from helpers import command
from manual import PAGES, ROOT, blocks, run_commands


def pages_with(language):
    # `test_ray.py` runs the page on clusters, where it is safe to start Ray.
    pages = [page for page in PAGES if blocks(page, language) and "--ray" not in "".join(blocks(page, language))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_python_blocks_run(page):
    for block in blocks(page, "python"):
        exec(block, {})


@pages_with("sh")
@pytest.mark.timeout(400)
def test_commands_run(page):
    run_commands(page)


def test_no_block_escapes():
    """An indented block is a formula or a diagram."""
    rust = (ROOT / "crates/surefoot/src/lib.rs").read_text()
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"^```(.*)", text, re.MULTILINE)[::2]) <= {"python", "sh", "toml", "rust"}, page
        assert not re.search(r"^    (surefoot|pip|python|cargo) ", text, re.MULTILINE), page
        assert not blocks(page, "rust") or page.name in rust, page


def test_toml_blocks_load():
    for name in ("settings", "finite-mdps", "tuning"):
        Path(f"{name}.toml").write_text(blocks(ROOT / f"docs/{name}.md", "toml")[0])
    assert command("train", "ppo", "planar/Hopper", "--config", "settings.toml", "--steps", "1")["steps"] > 0
    assert sf.FiniteMDP.load("finite-mdps.toml").solve().value
    assert "net_arch" in sf.tune("ppo", "CartPole-v1", steps=1, trials=1, fresh_seeds=1, space="tuning.toml").settings


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_examples_improve(example, capsys):
    runpy.run_path(str(example))
    scores = [float(score) for score in re.findall(r": (-?[\d.]+)", capsys.readouterr().out)]
    assert scores[-1] > scores[0] / 2


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_manual_explains_every_field_of_a_record():
    source = (ROOT / "crates/surefoot-report/src/record.rs").read_text().partition("pub struct Record")[2]
    fields, page = re.findall(r"pub (\w+):", source), (ROOT / "docs/runs.md").read_text()
    assert "steps" in fields
    assert [field for field in fields if f"`{field}`" not in page] == []
