import json
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import jsonschema
import pytest

from tests.support.processes import environment
from tests.support.spans import finished

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "schemas/json/verdict-event.schema.json").read_text())


@contextmanager
def lines_of(*arguments, **settings):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=environment(**settings), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def test_each_verdict_and_change_is_an_event_of_the_published_shape(project):
    run = finished(conversation="a/b é", user="u-1")
    with project.verdicts() as events:
        project.send_runs(run, resource={"service.version": "1.2"})
        first = list(islice(events, 2))
        project.send_spans(late := run.tool("refund", error="declined"))
        heard = {(event["subject"], event["data"]["verdict"]): event for _, event in (*first, *islice(events, 2))}

    for event in heard.values():
        jsonschema.validate(event, SCHEMA)
        assert project.get(event["data"]["link"]).status_code == 200
    for subject in (run.id, "a/b é"):
        passed, failed = heard[subject, "pass"]["data"], heard[subject, "fail"]["data"]
        assert (passed["previous_verdict"], passed["cause"], passed["failures"]) == (None, "live", [])
        assert (failed["previous_verdict"], failed["cause"]) == ("pass", "late")
        assert failed["sequence"] > passed["sequence"]
        assert [failed[name] for name in ("agent", "env", "release", "user_id")] == ["support", "prod", "1.2", "u-1"]
        failure = {"evaluator": "tool_success", "advisory": False, "reason": "refund failed: declined"}
        assert failed["failures"] == [failure | {"trace_id": run.id, "span_id": late.span_id.hex()}]


def test_the_stream_resumes_after_any_event_with_none_lost_or_repeated(project):
    runs = [finished() for _ in range(12)]
    project.send_runs(*runs)
    heard, last_id = [], None

    for count in (1, 4, 7):
        with project.verdicts(last_id, start="earliest") as events:
            ids, some = zip(*islice(events, count), strict=True)
        heard, last_id = [*heard, *some], ids[-1]

    assert sorted(event["subject"] for event in heard) == sorted(run.id for run in runs)


@pytest.mark.parametrize("last_id", ["nonsense", "999999999-0", ".".join(["0-0"] * 99)])
def test_an_id_from_elsewhere_is_refused(project, last_id):
    assert project.get("verdicts/stream", headers={"Last-Event-ID": last_id}).status_code == 400


def test_tail_prints_failures_with_their_reasons_and_no_control_codes(project):
    run = finished()
    run.tool("refund", error="\x1b[31m[bold]declined")
    project.send_runs(finished(), run)
    arguments = ("-m", "spanjury", "tail", "--earliest", "--verdict", "fail")

    with lines_of(*arguments, url=project.url, api_key=project.key) as lines:
        assert next(lines).split()[1:] == ["FAIL", "support", "prod", "trace", run.id]
        assert next(lines).strip() == "tool_success: refund failed:  [31m[bold]declined"


def test_the_example_consumer_hears_a_failure_on_the_public_topic(server, project):
    if "kafka" not in server.settings:
        arguments, settings = ["sse"], {"url": project.url, "api_key": project.key}
    else:
        arguments, settings = ["kafka"], server.settings
    project.send_runs(run := finished(failing=True))

    with lines_of(ROOT / "examples/verdict_consumer.py", *arguments, **settings) as lines:
        assert "get_order failed: timed out" in next(line for line in lines if run.id in line)
