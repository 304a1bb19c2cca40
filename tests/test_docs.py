"""The docs' examples run, their commands parse, and their links lead somewhere."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
from support import ROOT, cli, metrics, rows_of, write_rows

from grouprw.cli.configured import layers_of
from grouprw.cli.main import parse
from grouprw.run.config import resolve
from grouprw.run.methods import METHODS, Entry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))


@pytest.mark.parametrize("page", ["README.md", "docs/matching.md"])
def test_the_matching_examples_run(page, dataset, trained):
    shutil.copytree(trained, "checkpoints/demo")
    for role in ("query", "gallery"):
        write_rows(role, [row for row in rows_of(dataset) if row["role"] == role])
    exec(python_in(page), {})
    assert len(Path("matches/matches.csv").read_text().splitlines()) == 1 + 10 * 5


def test_the_example_method_is_all_that_a_test_run_needs(dataset, monkeypatch):
    module = ModuleType("mean_colour")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(python_in("docs/extending.md"), module.__dict__)
    monkeypatch.setitem(METHODS, "colour", Entry(module.MeanColourSettings, module.__name__, "MeanColour", False))
    cli("test", "--method", "colour", "--data.root", dataset, "--run_dir", "run", "--wandb.mode", "disabled")
    assert metrics("run")["f_score"] > 0 and Path("run/figures/correspondences.jpg").exists()


def test_every_command_parses_and_resolves():
    Path("mine.yaml").write_text("seed: 1")
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = re.findall(r"^ *(?:grouprw |python (?=train|test))((?:\w+)(?:\.py)? .*--.*)$", text, re.M)
    assert len(lines) > 20
    for line in lines:
        options = parse(shlex.split(line.replace(".py", "", 1), comments=True))
        if "config" in options:
            resolve(layers_of(options))


def test_the_table_of_keys_is_current(capsys):
    cli("keys")
    assert capsys.readouterr().out.strip() in (ROOT / "docs/configuration.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
