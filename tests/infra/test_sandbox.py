import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from spanjury_infra.sandbox import Sandbox
from spanjury_schemas.assertions import CodeFailed, CodeLimits

LIMITS = CodeLimits(seconds=0.2, memory_mb=16)
ECHO = "def evaluate(subject):\n    print(subject)\n    return subject"
ENDLESS = "def evaluate(subject):\n    while True: pass"


@pytest.fixture
async def sandbox():
    sandbox = Sandbox(processes=1)
    yield sandbox
    await sandbox.close()


def function(*lines):
    return "\n    ".join(["def evaluate(subject):", *lines])


def workers():
    """This process's own children that are the sandbox's."""
    children = [pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()]
    return {int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text().startswith("monty")}


async def test_json_goes_in_and_out_and_prints_go_nowhere(sandbox, capfd):
    value = {"text": "é😀", "items": [1, 0.5, None, True]}

    assert await asyncio.gather(*(sandbox.run(ECHO, value, LIMITS) for _ in range(20))) == [value] * 20
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["x = 1", "return x / 0"], "line 3: ZeroDivisionError"),
        (["import socket"], "line 2: ModuleNotFoundError"),
        (["import subprocess"], "ModuleNotFoundError"),
        (["import os", "return os.getenv('PATH')"], "not supported"),
        (["while True:", "    try:", "        while True: pass", "    except BaseException: pass"], "TimeoutError"),
        (["return len([0] * 10**9)"], "MemoryError"),
        (["return evaluate(subject)"], "RecursionError"),
        (["while True: print('x' * 100_000)"], "MemoryError"),
        (["return 'x' * 200_000"], "100,000 characters"),
        (["a = ['x' * 1000]", "for _ in range(60): a = [a, a]", "return a"], "MemoryError"),
        (["return float('nan')"], "NaN"),
    ],
)
async def test_a_failure_says_why_and_harms_no_later_run(sandbox, lines, message):
    with pytest.raises(CodeFailed, match=message):
        await sandbox.run(function(*lines), None, LIMITS)

    assert await sandbox.run(ECHO, 1, LIMITS) == 1


@pytest.mark.parametrize("use", ["open(subject).read()", "open(subject, 'w').write('x')", "Path(subject).read_text()"])
async def test_files_are_out_of_reach(sandbox, tmp_path, use):
    (file := tmp_path / "note").write_text("private")

    with pytest.raises(CodeFailed, match="line 3"):
        await sandbox.run(function("from pathlib import Path", f"return {use}"), str(file), LIMITS)

    assert file.read_text() == "private"


async def test_runs_share_no_state_clock_or_chance(sandbox):
    source = "import random, time\nseen = []\n" + function(
        "time.sleep(3600)", "seen.append(1)", "return [seen, time.time(), random.random()]"
    )

    first, second = [await sandbox.run(source, None, LIMITS) for _ in range(2)]

    assert first == second
    assert first[0] == [1]


async def test_the_event_loop_runs_meanwhile_and_a_run_can_be_cancelled(sandbox):
    await sandbox.run(ECHO, 1, LIMITS)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(sandbox.run(ENDLESS, None, CodeLimits(seconds=10)), 0.05)

    assert await asyncio.wait_for(sandbox.run(ECHO, 1, LIMITS), 5) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the worker in /proc.")
async def test_a_crashed_worker_is_replaced_and_closing_ends_it(sandbox):
    others = workers()
    await sandbox.run(ECHO, 1, LIMITS)
    (worker,) = workers() - others
    running = asyncio.create_task(sandbox.run(ENDLESS, None, CodeLimits(seconds=10)))
    await asyncio.sleep(0.1)

    os.kill(worker, signal.SIGKILL)

    with pytest.raises(CodeFailed, match="sandbox stopped"):
        await running
    assert await sandbox.run(ECHO, 1, LIMITS) == 1
    await sandbox.close()
    assert workers() <= others


@pytest.mark.parametrize(
    ("source", "message"),
    [("x = 1\ndef evaluate(", "line 2: SyntaxError"), ("x = 1", "not defined"), ("evaluate = 1", "not a function")],
)
async def test_a_source_is_checked_without_being_called(sandbox, source, message):
    await sandbox.check(ENDLESS, LIMITS)

    with pytest.raises(CodeFailed, match=message):
        await sandbox.check(source, LIMITS)


def test_it_imports_nothing_until_it_is_used():
    program = "import sys, spanjury_infra.sandbox as s; s.Sandbox(); print('pydantic_monty' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
