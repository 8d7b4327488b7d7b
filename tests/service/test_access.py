"""Walks every route in the OpenAPI document, so a new route cannot be left out."""

import re

import pytest

from tests.support.processes import PROTOBUF
from tests.support.spans import finished

SECRET = "s3cret"
OPEN_TO_ALL = {"/healthz", "/livez", "/metrics"}
ADMIN_READS = {"/api/v1/keys", "/api/v1/dead-letters", "/api/v1/privacy"}
QUERIES = {"/api/v1/agents/{agent}/comparison": {"by": "release", "before": "1", "after": "1"}}
BODIES = {
    "/api/v1/prices": {"id": "another", "model": "a", "input": 1, "output": 1},
    "/api/v1/evaluators": {"id": "another", "kind": "latency"},
    "/api/v1/clusters/{cluster_id}/merge": {"cluster_ids": ["another"]},
    "/api/v1/clusters/{cluster_id}/split": {"signatures": ["another"]},
    "/api/v1/keys": {"name": "another", "scope": "read"},
    "/api/v1/projects": {"id": "another", "name": "Another"},
}


@pytest.fixture
def walk(project):
    """Fills the project with things that hold SECRET, and gives a way to call every route about them."""
    run = finished(agent=SECRET, conversation=f"{SECRET}-chat", user=SECRET, failing=True)
    project.send_runs(run, resource={"service.version": "1"})
    project.post("evaluators", json={"id": f"{SECRET}-check", "kind": "latency"}).raise_for_status()
    key = project.post("keys", json={"name": SECRET, "scope": "read"}).json()
    project.until("stats", traces=1, conversations=1)
    ids = {"trace_id": run.id, "conversation_id": f"{SECRET}-chat", "evaluator_id": f"{SECRET}-check"}
    job = project.post("clusters/analyze", json={"agent": SECRET}).json()
    project.until(f"jobs/{job['id']}", state="done")
    ids |= {"cluster_id": project.json(f"traces/{run.id}")["cluster_ids"][0], "job_id": job["id"]}
    ids |= {"span_id": run.root_id.hex(), "agent": SECRET, "user_id": SECRET}
    ids |= {"key_id": key["id"], "letter_id": 0, "price_id": SECRET}
    project.post("prices", json={"id": SECRET, "model": "a", "input": 1, "output": 1}).raise_for_status()
    project.put("privacy", json={"keys": [SECRET]}).raise_for_status()
    paths = project.get(f"{project.url}/openapi.json").json()["paths"]

    def walk(client):
        for path, operations in paths.items():
            for method in map(str.upper, operations):
                otlp = not path.startswith("/api/v1/")
                options = {"headers": PROTOBUF} if otlp else {"json": BODIES.get(path, {})}
                options["params"] = QUERIES.get(path)
                with client.stream(method, client.url + path.format(**ids), **options) as response:
                    endless = "event-stream" in response.headers.get("Content-Type", "")
                    yield method, path, response.status_code, "" if endless else response.read().decode()

    return walk


@pytest.mark.parametrize("key", [None, "sj_wrong"])
def test_a_stranger_gets_nothing(server, walk, key):
    for method, path, status, text in walk(server.client(key)):
        assert status == (200 if path in OPEN_TO_ALL else 401), (method, path)
        assert SECRET not in text


def test_another_project_sees_and_changes_nothing(server, project, walk):
    before = [project.json(path) for path in ("evaluators", "keys", "stats", "prices", "privacy")]
    other = server.client().new_project()

    for method, path, status, text in walk(other):
        if "{" in path:
            assert status == 404, (method, path)
        else:
            assert status in (200, 201, 202, 403), (method, path)
            assert SECRET not in text

    assert [project.json(path) for path in ("evaluators", "keys", "stats", "prices", "privacy")] == before
    with other.verdicts(start="earliest") as events:
        other.send_runs(run := finished())
        assert next(events)[1]["subject"] == run.id


def test_the_owner_does_see_what_the_others_must_not(project, walk):
    showing = {path for method, path, _, text in walk(project.with_key("read")) if SECRET in text}

    assert {re.sub(r"/api/v1/|/\{.*", "", path) for path in showing} == {
        "traces",
        "conversations",
        "clusters",
        "jobs",
        "users",
        "series",
        "agents",
        "evaluators",
        "prices",
        "export",
    }


@pytest.mark.parametrize(("scope", "ingests", "reads"), [("ingest", 1, 0), ("ci", 1, 1), ("read", 0, 1)])
def test_a_key_does_only_what_its_scope_allows(project, walk, scope, ingests, reads):
    for method, path, status, _ in walk(project.with_key(scope)):
        if path.startswith("/api/v1/"):
            allowed = reads and method == "GET" and path not in ADMIN_READS
        else:
            allowed = path in OPEN_TO_ALL or ingests
        assert status == (200 if allowed else 403), (method, path)


def test_two_projects_may_use_the_same_ids(server, project):
    other, run = server.client().new_project(), finished(conversation="chat")
    project.send_runs(run)
    run.tool("refund", error="declined")
    other.send_runs(run)

    other.graded(run, span_count=4, verdict="fail")
    project.graded(run, span_count=3, verdict="pass")
    project.until("conversations/chat", verdict="pass")


def test_a_revoked_key_stops_working_and_its_stream_ends(project):
    reader = project.with_key("read")
    admin, key = project.items("keys")
    assert set(key) == {"id", "name", "scope", "env", "created_at"}

    with reader.verdicts() as events:
        assert project.delete(f"keys/{key['id']}").status_code == 204
        project.send_runs(finished())
        assert list(events) == []

    assert reader.get("stats").status_code == 401
    assert project.delete(f"keys/{admin['id']}").status_code == 409


def test_a_keys_environment_overrides_the_spans(project):
    project.with_key("ci", env="ci").send_runs(run := finished(), resource={"deployment.environment.name": "prod"})

    project.graded(run, env="ci")
