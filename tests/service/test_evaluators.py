import pytest

from tests.conftest import ONE_LOG
from tests.support.spans import Run, finished


@ONE_LOG
def test_a_project_starts_with_the_structural_evaluators(project):
    names = ["run_outcome", "tool_success", "tool_consistency", "latency", "required_tools"]
    names += ["tool_loop", "tool_error_in_result"]

    assert [(each["id"], each["kind"]) for each in project.items("evaluators")] == [(name, name) for name in names]


def test_changes_apply_to_the_next_trace(project):
    def failing_evaluators():
        project.send_runs(run := finished())
        return [each["evaluator"] for each in project.graded(run)["failures"] if not each["advisory"]]

    created = project.post("evaluators", json={"id": "verify", "kind": "required_tools", "tools": ["verify"]})
    assert (created.status_code, created.json()["tools"], created.json()["version"]) == (201, ["verify"], 1)
    assert failing_evaluators() == ["verify"]

    assert project.patch("evaluators/latency", json={"budget_ms": 1}).json()["version"] == 2
    assert project.delete("evaluators/verify").status_code == 204
    assert failing_evaluators() == ["latency"]
    assert project.get("evaluators/verify").status_code == 404


@ONE_LOG
def test_a_loop_is_advice_until_it_is_made_to_block(project):
    def graded():
        run = Run()
        for _ in range(3):
            run.tool("find", {"gen_ai.tool.call.arguments": '{"order": 1}'})
        run.root()
        project.send_runs(run)
        trace = project.graded(run)
        return trace["verdict"], [each["reason"] for each in trace["failures"]]

    reasons = ["find was called 3 times with the same arguments."]
    assert graded() == ("pass", reasons)
    project.patch("evaluators/tool_loop", json={"advisory": False})
    assert graded() == ("fail", reasons)


@ONE_LOG
def test_an_error_in_a_result_fails_a_run_at_the_tools_span(project):
    project.patch("evaluators/tool_error_in_result", json={"advisory": False})
    run = Run()
    tool = run.tool("refund", {"gen_ai.tool.call.result": '{"error": "card declined"}'})
    run.root()

    project.send_runs(run)

    (failure,) = project.graded(run, verdict="fail")["failures"]
    assert (failure["reason"], failure["span_id"]) == ("refund returned an error: card declined", tool.span_id.hex())


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "", {"id": "latency", "kind": "latency"}, 409, "exists already"),
        ("POST", "", {"id": "new", "kind": "vibes"}, 422, "run_outcome"),
        ("POST", "", {"id": "No Spaces", "kind": "latency"}, 422, "id"),
        ("PATCH", "/latency", {"budget": 5}, 422, "budget"),
        ("PATCH", "/latency", {"sample_rate": 2}, 422, "sample_rate"),
        ("PATCH", "/tool_loop", {"repeats": 1}, 422, "repeats"),
        ("PATCH", "/latency", {"kind": "run_outcome"}, 400, "cannot change"),
        ("PATCH", "/latency", {"budget_ms": 5, "version": 7}, 409, "changed meanwhile"),
        ("PATCH", "/latency", {"agents": ["x" * 2**21]}, 413, "Too Large"),
        ("PATCH", "/absent", {}, 404, "absent"),
    ],
)
@ONE_LOG
def test_a_bad_change_is_refused_by_name_and_changes_nothing(project, method, path, body, status, cause):
    before = list(project.items("evaluators"))

    response = project.request(method, f"evaluators{path}", json=body)

    assert (response.status_code, cause in response.text) == (status, True), response.text
    assert list(project.items("evaluators")) == before
