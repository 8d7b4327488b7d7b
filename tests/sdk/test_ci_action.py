"""The Action's own scripts, run on the SDK's wheel with nothing but its declared dependencies."""

import os
import re
import signal
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from spanjury_sdk.cases.assertions import NoError, PassesEvaluator
from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.files import save_case
from spanjury_sdk.cases.runs import Run
from tests.support.github import GitHub
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
_, GATE, ABORT = STEPS = ACTION["runs"]["steps"]
ALONE = """
import importlib, importlib.util, pkgutil, sys, spanjury_sdk.ci.__main__
assert not {"pydantic", "requests", "opentelemetry"} & set(sys.modules), "Help must come at once."
assert not importlib.util.find_spec("spanjury_core") and not importlib.util.find_spec("polars")
for name in ("tracing.export", "tracing.instrumentors", "ci.pulling", "replay.traces"):
    importlib.import_module(f"spanjury_sdk.{name}")
"""


def link_dependencies(requirements, site, extras=("",), seen=None):
    seen = set() if seen is None else seen
    for each in map(Requirement, requirements):
        wanted = not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras)
        if wanted and (key := (each.name, *each.extras)) not in seen:
            seen.add(key)
            installed = distribution(each.name)
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(installed.locate_file(top))
            link_dependencies(installed.requires or (), site, ("", *each.extras), seen)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    home = tmp_path_factory.mktemp("sdk")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home], cwd=ROOT / "sdk", check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "venv"], check=True)
    (site,) = home.glob("venv/lib/*/site-packages")
    zipfile.ZipFile(next(home.glob("spanjury_sdk-*.whl"))).extractall(site)
    link_dependencies(Distribution.at(next(site.glob("spanjury_sdk-*.dist-info"))).requires, site)
    return home / "venv/bin/python"


def started(step, folder, variables, **inputs):
    """As a runner does it: expressions become variables, and bash runs the script."""
    values = {name: each.get("default", "") for name, each in ACTION["inputs"].items()} | inputs
    values["github-token"] = variables["GITHUB_TOKEN"]
    own = {name: str(values[re.search(r"inputs\.([\w-]+)", text)[1]]) for name, text in step["env"].items()}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    environment = {"PATH": os.environ["PATH"]} | variables | own
    return subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_the_sdk_stands_alone_and_matches_the_main_distribution(python):
    subprocess.run([python, "-I", "-c", ALONE], check=True)

    main, sdk = (tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in (ROOT, ROOT / "sdk"))
    assert (sdk["version"], sdk["entry-points"]) == (main["version"], main["entry-points"])
    assert sdk["scripts"].items() <= main["scripts"].items()
    assert {Requirement(each).name for each in sdk["dependencies"]} <= {
        Requirement(each).name for each in main["dependencies"]
    }


def test_the_action_checks_a_forks_files_and_reports_a_cancelled_job(python, tmp_path):
    assert not [step for step in STEPS if "${{" in step["run"]]
    folder, agent = "my cases; touch mark", "$(touch mark)"
    case = {"title": "Crashes", "agent": agent, "source": Source(trace_id="1"), "input": "Hi", "recording": Run()}
    save_case(Case(id="c1", assertions=(NoError(),), **case), tmp_path / folder)
    save_case(Case(id="c2", assertions=(PassesEvaluator(evaluator="tone"),), **case), tmp_path / folder)
    (tmp_path / "app.py").write_text("def answer(question):\n    return 'Hello'\n")
    inputs = {"python": python, "agent": agent, "cases": folder, "args": "--junit *.xml\n--repeats 2"}

    with GitHub() as github:
        variables = github.variables(tmp_path, fork=True)
        github.read_only = True
        with started(GATE, tmp_path, variables, **inputs, **{"entry-point": "app:answer"}) as gate:
            printed = gate.communicate()[0]
        assert gate.returncode == 1, printed
        for expected in ("1 of 2 passed", "Only a server can run the evaluator tone", "a fork's pull request"):
            assert expected in printed

        github.read_only = False
        with started(GATE, tmp_path, variables, **inputs, command="touch begun && sleep 60") as gate:
            eventually(lambda: (tmp_path / "begun").exists() or gate.poll() is not None)
            gate.send_signal(signal.SIGTERM)
            printed = gate.communicate()[0]
        assert (gate.returncode, printed.splitlines()[-1]) == (2, "spanjury-ci: It was interrupted.")
        with started(ABORT, tmp_path, variables, **inputs) as abort:
            abort.communicate()

    assert [(each["state"], each["context"]) for each in github.statuses] == [
        (state, f"spanjury/{agent}") for state in ("pending", "error", "error")
    ]
    assert (tmp_path / "*.xml").exists() and not (tmp_path / "mark").exists()
