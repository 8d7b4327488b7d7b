import os
import re
import subprocess
import sys
from pathlib import Path

import httpx

from spanjury.tracely.shapes import case_as_theirs
from spanjury_sdk.cases import names
from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.runs import Error, Message, ModelCall, Run, ToolRequest
from tests.conftest import ONE_LOG
from tests.service.test_gates import crashed, promoted
from tests.support.agent_server import AgentServer
from tests.support.processes import PROTOBUF
from tests.support.spans import answered, request

SUPPORT = Path(__file__).parents[1] / "support"
TRACELY = Path(sys.executable).with_name("tracely")


@ONE_LOG
def test_the_stock_client_traces_replays_gates_and_simulates(project, tmp_path):
    mark, summary = tmp_path / "a real tool ran", tmp_path / "summary"
    inherited = {
        name: text for name, text in os.environ.items() if not name.startswith(("GITHUB_", "TRACELY_", "OTEL_"))
    }
    own = {"TRACELY_API": project.url, "TRACELY_WEB_URL": project.url, "TRACELY_KEY": project.with_key("ci").key}
    own |= {"TRACELY_AGENT": "support", "MARK": str(mark), "no_proxy": "*"}

    def run(*command, **more):
        done = subprocess.run(command, cwd=SUPPORT, env=inherited | own | more, capture_output=True, text=True)
        print(done.stderr)
        return done.returncode, done.stdout

    trace_id = run(sys.executable, "tracely_agent.py")[1].strip()
    project.until(f"traces/{trace_id}", verdict="fail")
    case = project.post("cases", json={"trace_id": trace_id}).raise_for_status().json()
    assertions = [*case["assertions"], {"kind": "answers", "contains": ["Let me see.", "700 cents"]}]
    project.patch(f"cases/{case['id']}", json={"version": case["version"], "assertions": assertions}).raise_for_status()
    mark.unlink()

    code, said = run(TRACELY, "replay", "--entrypoint", "tracely_agent:run", "--sha", "a" * 40)
    assert (code, "the bank did not answer" in said, "Result: FAIL" in said) == (1, True, True), said
    code, said = run(TRACELY, "replay", "--entrypoint", "tracely_agent:run", "--sha", "b" * 40, MENDED="1")
    assert (code, "1 passed" in said, mark.exists()) == (0, True, False), said

    # The replays' traces came before the gates of other commits.
    code, said = run(TRACELY, "gate", "--sha", "c" * 40)
    assert (code, "Result: NO_COVERAGE" in said) == (1, True), said
    run(sys.executable, "tracely_agent.py", MENDED="1", TRACELY_ENV="ci")
    code, said = run(TRACELY, "gate", "--sha", "c" * 40)
    assert (code, "No trace names this commit" in said) == (0, True), said

    with AgentServer() as agent:
        project.post("endpoints", json=agent.settings(spans_wait=0)).raise_for_status()
        scenario = {"agent": "support", "title": "Greets | @all", "turns": [{"message": "Hello there"}]}
        project.post("scenarios", json=scenario).raise_for_status()
        code, said = run(TRACELY, "simulate", "--all", GITHUB_STEP_SUMMARY=str(summary))
    assert (code, "1 passed" in said) == (0, True), said
    session, gate = re.findall(r"\]\((.+?)\)", summary.read_text())
    assert "Hello there" in project.get(session, follow_redirects=True).text
    (item,) = re.findall(r'href="(/gates/\w+/scenario/[^"]+)"', project.get(gate).text)
    assert "You said: Hello there" in project.get(project.url + item).text
    assert "@all" not in summary.read_text()


@ONE_LOG
def test_a_commits_own_traces_are_paired_before_any_others_and_an_empty_suite_is_refused(project):
    with httpx.Client(base_url=project.url, headers={"X-Tracely-Key": project.key}, trust_env=False) as client:
        assert client.get("/api/gate/suite?agent=support").status_code == 404
        promoted(project)

        def send(run, **more):
            body = request(*run.spans, resource={"deployment.environment.name": "ci"} | more)
            client.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()

        def gate(commit):
            return client.post("/api/gate", json={"agent": "support", "git_ref": commit}, timeout=60).json()

        own = crashed()
        own.chat({"tracely.replay.fixture": True})
        send(own, **{"service.version": "a" * 40})
        send(answered("Sorry.", "Refund order 7"), **{"service.version": "b" * 40})
        # A scenario that was made of the same conversation is no run of the case.
        send(answered("Sorry.", "Refund order 7", attributes={names.SCENARIO: "s"}), **{"service.version": "c" * 40})
        assert gate("c" * 40)["cases"][0]["candidate_trace_id"] is None
        send(answered("Sorry.", "Refund order 7"))
        found = gate("a" * 40)

    assert (found["status"], found["cases"][0]["candidate_trace_id"]) == ("FAIL", own.id)
    assert found["warnings"] == ["Calls that had no fixture, and were made for real: 2."]
    assert len(project.json(f"gates/{found['id']}")["items"][0]["attempts"]) == 1


def test_the_clients_patched_openai_reads_each_kind_of_reply():
    from tracely_sdk import _reconstruct_openai_chat

    asks = Message(role="assistant", tool_calls=[ToolRequest(id="1", name="refund", arguments={"id": 7})])
    replies = [asks, Message(role="assistant", text='{"ok": true}'), Message(role="assistant", text="Done.")]
    steps = [*(ModelCall(reply=each) for each in replies), ModelCall(error=Error())]
    case = Case(id="c", title="", agent="a", source=Source(trace_id="t"), input="", recording=Run(steps=steps))

    *served, failed = case_as_theirs(case)["fixtures"]["llm"]

    asking, *texts = (_reconstruct_openai_chat(each["output"]).choices[0].message for each in served)
    assert asking.tool_calls[0].function.arguments == '{"id": 7}'
    assert [each.content for each in texts] == ['{"ok": true}', "Done."]
    assert failed["error"]
