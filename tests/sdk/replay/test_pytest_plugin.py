import os
import subprocess
import sys

import pytest
from junitparser import JUnitXml

from spanjury_sdk.cases.assertions import Answers, PassesEvaluator
from spanjury_sdk.cases.files import BadCaseFile, save_case
from spanjury_sdk.replay.testing import Collecting, case_tests
from tests.sdk.replay.recordings import (
    refund_case,
)

APP = """
import spanjury_sdk

@spanjury_sdk.tool
def refund(order_id):
    return "Really"

def answer(text):
    return refund(text)
"""
TESTS = """
import socket

import app
from spanjury_sdk.replay.testing import case_tests

test_lenient = case_tests("cases/judged.yaml", "app:answer", skip_if_server_needed=True)

def test_nothing_here_is_patched():
    assert app.refund("K-1") == "Really"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).close()
"""
INI = """
[pytest]
testpaths = tests
pythonpath = .
spanjury_cases = cases
spanjury_target = app:answer
spanjury_options =
    timeout = 30
    allowed_hosts = [localhost:1]
"""


def test_each_case_file_is_a_test(tmp_path):
    (tmp_path / "tests").mkdir()
    for name, text in {"app.py": APP, "tests/test_own.py": TESTS, "pytest.ini": INI}.items():
        (tmp_path / name).write_text(text)
    cases = {
        "passing": refund_case("K-1", id="1"),
        "failing": refund_case("K-1", id="2", assertions=(Answers(contains=("sorry",)),)),
        "unrecorded": refund_case("K-2\x1b[2J", id="3"),
        "judged": refund_case("K-1", id="4", assertions=(Answers(), PassesEvaluator(evaluator="tone"))),
    }
    for name, case in cases.items():
        save_case(case, tmp_path / "cases").rename(tmp_path / f"cases/{name}.yaml")
    (tmp_path / "cases/broken.yaml").write_text("id: [")
    command = [sys.executable, "-m", "pytest", "-p", "spanjury_sdk.pytest_plugin", "--junitxml=report.xml"]

    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True, text=True
    )

    assert "4 failed, 2 passed, 1 skipped" in run.stdout
    (suite,) = JUnitXml.fromfile(str(tmp_path / "report.xml"))
    told = {f"{each.classname}:{each.name}": "".join(one.message for one in each.result) for each in suite}
    assert told["cases.passing.yaml:replay"] == told["tests.test_own:test_nothing_here_is_patched"] == ""
    assert "FAIL answers with" in told["cases.failing.yaml:replay"]
    assert '-  "order_id": "K-1"' in told["cases.unrecorded.yaml:replay"]
    assert "NEEDS A SERVER passes tone" in told["cases.judged.yaml:replay"]
    assert "broken.yaml, line" in told["cases.broken.yaml:replay"]
    assert "passes tone" in told["tests.test_own:test_lenient[judged]"]
    assert "\x1b" not in run.stdout


def test_no_cases_and_bad_options_are_errors(tmp_path):
    with pytest.raises(BadCaseFile, match="no case files"):
        case_tests(tmp_path, "app:answer")
    with pytest.raises(pytest.UsageError, match="no case files"):
        Collecting.configured(tmp_path, ".", "app:answer", [])
    with pytest.raises(pytest.UsageError, match="timeot"):
        Collecting.configured(tmp_path, ".", "app:answer", ["timeot = 5"])


def test_the_plugin_imports_nothing_until_it_is_used():
    script = """
import sys, pytest
known = set(sys.modules)
import spanjury_sdk.pytest_plugin
print(*sorted(set(sys.modules) - known))
"""

    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"spanjury_sdk",
        b"spanjury_sdk.pytest_plugin",
    ]
