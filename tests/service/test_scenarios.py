import pytest

from tests.conftest import ONE_LOG
from tests.support.agent_server import AgentServer, Does
from tests.support.model_server import Garbage, Status
from tests.support.spans import Run, answered, finished, said

SECRET = "agent/token-0123456789"


@pytest.fixture
def agent(project):
    with AgentServer(exports_to=project) as server:
        yield server


@ONE_LOG
def test_an_endpoints_secret_goes_to_its_url_and_nowhere_else(project, agent):
    created = project.post("endpoints", json=agent.settings(secret=SECRET, headers={"X-Shop": "test"}))
    path = f"endpoints/{created.json()['id']}"
    assert (created.status_code, created.json()["has_secret"], agent.heard) == (201, True, [])
    assert project.post("endpoints", json=agent.settings()).status_code == 409

    agent.script = lambda heard: Garbage({"reply": f"You sent {heard.headers['Authorization']}"})
    echoed = project.post(f"{path}/try", json={"message": "Hi"})
    agent.script = lambda heard: Status(401, message=f"{heard.headers['X-Key']} is wrong")
    project.patch(path, json={"auth_header": "X-Key", "auth_scheme": None}).raise_for_status()
    refused = project.post(f"{path}/try")

    assert (echoed.json()["ok"], echoed.json()["reply"]) == (True, "You sent Bearer [key]")
    assert (refused.json()["ok"], "answered 401" in refused.json()["error"]) == (False, True)
    assert [agent.heard[0].headers[each] for each in ("Authorization", "X-Shop")] == [f"Bearer {SECRET}", "test"]
    assert agent.heard[1].headers["X-Key"] == SECRET
    moved = project.patch(path, json={"url": f"{agent.url}?v=2"})
    assert (moved.status_code, "`secret` again" in moved.text) == (400, True)
    assert project.patch(path, json={"timeout": 5, "version": 1}).status_code == 409
    invalid = project.patch(path, json={"secret": f"{SECRET} x"})
    assert invalid.status_code == 422
    pages = [project.get(f"{project.url}/{each}").raise_for_status() for each in (f"scenarios/{path}", "scenarios")]
    for answer in (created, echoed, refused, invalid, project.get("endpoints"), *pages):
        assert "0123456789" not in answer.text
        assert "sealed" not in answer.text
    assert project.patch(path, json={"url": f"{agent.url}?v=2", "secret": ""}).json()["has_secret"] is False
    assert project.delete(path).status_code == 204
    assert project.post(f"{path}/try").status_code == 404


@ONE_LOG
def test_each_change_to_a_scenario_is_a_version(project):
    body = {"id": "refund", "agent": "support", "title": "Refund", "turns": [{"message": "<b>One</b>"}]}
    project.post("scenarios", json=body).raise_for_status()

    for _ in range(2):
        changed = project.patch("scenarios/refund", json={"turns": [{"message": "Two", "tools": ["refund"]}]})

    assert changed.json()["version"] == 2
    assert [each["turns"][0]["message"] for each in project.items("scenarios/refund/versions")] == ["Two", "<b>One</b>"]
    assert "&lt;b&gt;One" in project.get(f"{project.url}/scenarios/refund?version=1").text
    assert [len(list(project.items("scenarios", agent=each))) for each in ("support", "other")] == [1, 0]
    assert project.post("scenarios", json=body).status_code == 409
    for changes, status in [({"version": 1}, 409), ({"turns": []}, 422), ({"judge_model": "none"}, 400)]:
        assert project.patch("scenarios/refund", json=changes).status_code == status
    assert project.delete("scenarios/refund").status_code == 204
    assert project.get("scenarios/refund").status_code == 404


def test_a_conversation_becomes_a_scenario_that_a_gate_plays(project, agent):
    long = "Refund my order. " * 1000 + "Thanks."
    first = answered("Which?", long, conversation="chat")
    second = Run()
    second.chat(prompt=[said("user", long), said("assistant", "Which?"), said("user", "Order 7")])
    second.root(conversation="chat")
    project.send_runs(first, second, silent := finished())
    project.until("stats", traces=3, conversations=2)
    project.until("conversations/chat", turn_count=2)

    def made(**origin):
        return project.post("scenarios/from-conversation", json=origin)

    scenario = made(conversation_id="chat").json()
    for each in (scenario, made(trace_id=second.id).json()):
        assert ([turn["message"] for turn in each["turns"]], each["enabled"]) == ([long, "Order 7"], False)
    assert "was not captured" in made(conversation_id=silent.id).json()["detail"]
    assert [made(**each).status_code for each in ({"conversation_id": "none"}, {"trace_id": "0"}, {})] == [
        404,
        404,
        422,
    ]

    agent.script = lambda heard: Does("<i>Done</i>", tools=("refund",))
    project.post("endpoints", json=agent.settings()).raise_for_status()
    scenario["turns"][1]["tools"] = ["refund"]
    project.patch(f"scenarios/{scenario['id']}", json=scenario).raise_for_status()
    # With a commit, the gate also waits for the log to be read, and must not count the turns as that commit's traces.
    asked = {"agent": "support", "scenarios": [scenario["id"]], "commit": "a" * 40}
    gate = project.post("gates", json=asked).raise_for_status().json()

    project.until(f"gates/{gate['id']}", status="pass", passed=1)
    assert [each.message for each in agent.heard] == [long, "Order 7"]
    assert [project.json("stats", env=each)["traces"] for each in ("prod", "ci")] == [3, 2]
