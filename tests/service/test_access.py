"""Walks every route in the OpenAPI document and every page, so that a new one cannot be left out."""

import re

import pytest

from spanjury.pages import FEATURES
from tests.conftest import ONE_LOG
from tests.support.model_server import ModelServer
from tests.support.processes import PROTOBUF, browser_of
from tests.support.spans import Run, finished, said
from tests.support.waiting import eventually

pytestmark = ONE_LOG

SECRET = "s3cret"
OPEN_TO_ALL = {"/healthz", "/livez", "/metrics"}
ADMIN_READS = {"/api/v1/keys", "/api/v1/dead-letters", "/api/v1/privacy"}
READING_POSTS = {"/api/v1/estimates", "/api/v1/cases/{case_id}/preview"}
FEEDBACK = {("POST", "/api/v1/feedback"), ("DELETE", "/api/v1/feedback/{score_id}")}
GATING = {("POST", path) for path in ("/api/v1/gates", "/api/gate", "/api/gate/simulate")}
KEPT = (
    "evaluators keys stats prices privacy providers models review-queues labels score-types cases scenarios endpoints"
)
PAGES = [route.path for each in FEATURES for route in each.router.routes if not route.path.startswith("/sign-")]


class Furnished:
    """A project with one of everything, each holding SECRET, and a way to call every route about them."""

    def __init__(self, owner, model_url):
        self.owner, run = owner, Run()
        run.tool("refund", {"gen_ai.tool.call.arguments": "{}"}, error="declined")
        run.chat(prompt=[said("user", SECRET)], reply=said("assistant", "Done."))
        run.root(agent=SECRET, conversation=SECRET, user=SECRET)
        owner.send_runs(run, resource={"service.version": "1"})
        owner.until("stats", traces=1, conversations=1)
        (cluster_id,) = eventually(lambda: owner.json(f"traces/{run.id}")["cluster_ids"] or False)
        about, check = {"trace_id": run.id}, {"id": SECRET, "kind": "latency"}
        self.bodies = {
            "keys": {"name": SECRET, "scope": "read"},
            "prices": {"id": SECRET, "model": "a", "input": 1, "output": 1},
            "evaluators": check,
            "trials": {"evaluator": SECRET},
            "providers": {"id": SECRET, "base_url": model_url, "model": "a"},
            "models": {"id": SECRET, "provider": SECRET, "name": "a"},
            "feedback": about | {"id": "one", "name": SECRET, "value": True},
            "labels": about | {"safety": 5, "note": SECRET},
            "score-types": {"id": SECRET, "kind": "boolean"},
            "review-queues": {"id": SECRET},
            "review-queues/{queue_id}/items": {"ids": [run.id]},
            "cases": about,
            "scenarios": {"id": SECRET, "agent": SECRET, "title": "Hello", "turns": [{"message": "Hello"}]},
            "endpoints": {"agent": SECRET, "url": model_url},
            "gates": {"agent": SECRET, "replays": []},
        }
        made = {
            path: owner.post(path.format(queue_id=SECRET), json=body).raise_for_status().json()
            for path, body in self.bodies.items()
        }
        owner.put("privacy", json={"keys": [SECRET]}).raise_for_status()
        owner.until(f"jobs/{made['trials']['id']}", state="done")
        owner.until(f"gates/{made['gates']['id']}", status="no_coverage")
        self.bodies |= {
            "previews": {"evaluator": SECRET},
            "estimates": {"evaluator": SECRET},
            "clusters/{cluster_id}/merge": {"cluster_ids": ["another"]},
            "clusters/{cluster_id}/split": {"signatures": ["another"]},
            "cases/{case_id}": {"version": 1},
            "cases/{case_id}/preview": {"assertions": [{"kind": "no_error"}]},
            "scenarios/from-conversation": {"conversation_id": SECRET},
            "projects": {"id": "another", "name": "Another"},
            "/api/gate": {"agent": SECRET},
            "/api/gate/simulate": {"agent": SECRET},
        }
        named = "conversation user price evaluator provider model queue score_type scenario".split()
        self.ids = {f"{each}_id": SECRET for each in named} | {"agent": SECRET, "name": SECRET} | about
        self.ids |= {f"{each}_id": made[f"{each}s"]["id"] for each in ("key", "trial", "case", "endpoint", "gate")}
        self.ids |= {"cluster_id": cluster_id, "span_id": run.root_id.hex(), "subject_id": run.id, "letter_id": 0}
        self.ids |= {"job_id": self.ids["trial_id"], "score_id": "one", "entry": "tone"}
        self.ids |= {"source": "case", "item_id": self.ids["case_id"]}
        self.paths = owner.get(f"{owner.url}/openapi.json").json()["paths"]

    def walk(self, client, keep=lambda method, path: True):
        queries = {
            "/api/v1/agents/{agent}/comparison": {"by": "release", "before": "1", "after": "1"},
            "/api/gate/suite": {"agent": SECRET},
        }
        for path, operations in self.paths.items():
            for method in (each for each in map(str.upper, operations) if keep(each, path)):
                options = {"json": self.bodies.get(path.removeprefix("/api/v1/"), {})}
                options = {"headers": PROTOBUF} if is_otlp(path) else options
                address = client.url + path.format(**self.ids)
                with client.stream(method, address, params=queries.get(path), **options) as response:
                    endless = "event-stream" in response.headers.get("Content-Type", "")
                    yield method, path, response.status_code, "" if endless else response.read().decode()


def is_otlp(path):
    return re.fullmatch("(/api/public/otel)?/v1/.*", path) is not None


@pytest.fixture(scope="module")
def furnished(server):
    with ModelServer() as model:
        yield Furnished(server.client().new_project(), model.url)


@pytest.mark.parametrize("key", [None, "sj_wrong"])
def test_a_stranger_gets_nothing(server, furnished, key):
    for method, path, status, text in furnished.walk(server.client(key)):
        assert status == (200 if path in OPEN_TO_ALL else 401), (method, path)
        assert SECRET not in text


def test_another_project_sees_and_changes_nothing(server, furnished):
    before = list(map(furnished.owner.json, KEPT.split()))
    other = server.client().new_project()

    def makes_its_own(method, path):
        creates = path.removeprefix("/api/v1/") in [*KEPT.split(), "feedback"]
        return (method == "POST" and creates) or (method, path) in GATING

    def names_the_others(method, path):
        by_body = ("previews", "estimates", "trials", "from-conversation", "suite")
        return (
            ("{" in path and "{entry}" not in path)
            or path.endswith(by_body)
            or (method, path) == ("POST", "/api/v1/cases")
        )

    for method, path, status, _ in furnished.walk(other, names_the_others):
        assert status == 404, (method, path)
    for method, path, status, text in furnished.walk(
        other, lambda *route: not names_the_others(*route) and not makes_its_own(*route)
    ):
        assert (status in (200, 201, 202, 403), SECRET in text) == (True, False), (method, path)
    for method, path, status, _ in furnished.walk(other, makes_its_own):
        assert status in (200, 201, 202) or path.endswith(("cases", "models")), (method, path)

    assert list(map(furnished.owner.json, KEPT.split())) == before
    with (third := server.client().new_project()).verdicts(start="earliest") as events:
        third.send_runs(run := finished())
        assert next(events)[1]["subject"] == run.id


@pytest.mark.parametrize("scope", ["read", "ci", "ingest"])
def test_a_key_does_only_what_its_scope_allows(furnished, scope):
    reads, sends, showing = scope != "ingest", scope != "read", set()
    furnished.owner.post("feedback", json=furnished.bodies["feedback"]).raise_for_status()

    for method, path, status, text in furnished.walk(
        furnished.owner.with_key(scope), lambda *route: route not in GATING
    ):
        reading = (method == "GET" and path not in ADMIN_READS) or path in READING_POSTS
        sending = is_otlp(path) or (method, path) in FEEDBACK
        allowed = path in OPEN_TO_ALL or (reads and reading) or (sends and sending)
        assert status in ((200, 201, 204) if allowed else (403,)), (method, path, text)
        showing |= {re.sub("/api/(v1/)?|/.*", "", path)} if SECRET in text else set()

    for _, path, status, _ in furnished.walk(furnished.owner.with_key(scope), lambda *route: route in GATING):
        assert (status != 403) == (scope == "ci"), path
    if scope == "read":
        assert showing >= {*KEPT.split(), "traces", "conversations", "clusters", "jobs", "users", "gates", "export"} - {
            "keys",
            "stats",
            "privacy",
        }


def test_every_page_needs_a_key_or_a_cookie_of_its_own_project(server, furnished):
    owner, own_id = furnished.owner, furnished.owner.json("project")["id"]
    reader, other = browser_of(owner.with_key("read")), browser_of(server.client().new_project())
    sender, stranger = owner.with_key("ingest"), server.client(None)
    kinds = {"evaluators": "judge", "providers": "openai", "scenarios": "scripted"}
    query = f"?src=http://127.0.0.1:1/a.png&subject_type=trace&subject_id={furnished.ids['trace_id']}"

    for page in PAGES:
        path = page.replace(":anything", "").format(**furnished.ids, kind=kinds.get(page.split("/")[1]))
        address = server.url + path + query
        for allowed in (owner.get(address, follow_redirects=True), reader.get(address, follow_redirects=True)):
            assert allowed.status_code == 200, page
            assert "default-src 'none'" in allowed.headers["Content-Security-Policy"]
            assert "unsafe" not in allowed.headers["Content-Security-Policy"]
        assert (stranger.get(address).status_code, sender.get(address).status_code) == (401, 403)
        seen = other.get(address)
        assert seen.status_code == 404 or SECRET not in seen.text, page
        assert other.get(f"{address}&project={own_id}").headers["Location"].startswith("/sign-in")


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
