"""Spanjury's own processes, and a client for a project on them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from uuid import uuid4

import httpx
from httpx_sse import EventSource

from tests.support.spans import request
from tests.support.waiting import eventually, free_port

ADMIN_KEY = "sj_tests_admin"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def environment(**settings):
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(("SPANJURY_", "OTEL_"))}
    return inherited | {f"SPANJURY_{name.upper()}": str(text) for name, text in settings.items() if text is not None}


def run_cli(*arguments, **settings):
    command = [sys.executable, "-m", "spanjury", *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=120)


class Process:
    def __init__(self, home, *arguments, program=(sys.executable, "-m", "spanjury"), **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"api_key": ADMIN_KEY, "orphan_timeout": 3, "embedding_model": "off"} | settings
        self.command = [*program, *map(str, arguments), "--port", str(self.port)]
        self._home, self._output = home, home / f"output-{self.port}"

    @classmethod
    def up(cls, home, *arguments, **settings):
        grpc_port = free_port()
        process = cls(home, "up", "--data-dir", home / "data", "--grpc-port", grpc_port, *arguments, **settings)
        process.grpc_port = grpc_port
        return process

    def output(self):
        return self._output.read_text()

    def launch(self):
        with self._output.open("wb") as output:
            options = {"env": environment(**self.settings), "cwd": self._home, "stdout": output, "stderr": output}
            self.child = subprocess.Popen(self.command, **options)
        return self

    def health(self):
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False, verify=False, timeout=10)
        except httpx.TransportError:
            return httpx.Response(599)

    def wait_until_ready(self):
        eventually(lambda: self.child.poll() is not None or self.health().status_code == 200, 90)
        assert self.child.poll() is None, self.output()

    def start(self):
        self.launch().wait_until_ready()

    def stop(self):
        self.child.terminate()
        return self.child.wait(60)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.output())

    def client(self, key=ADMIN_KEY):
        return Client(self.url, key)


class Client(httpx.Client):
    def __init__(self, url, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, trust_env=False, verify=False, timeout=30)
        self.url, self.key = url, key

    def new_project(self):
        created = self.post("projects", json={"id": uuid4().hex, "name": "Tests"}).raise_for_status().json()
        return Client(self.url, created["admin_key"]["secret"])

    def with_key(self, scope, **fields):
        created = self.post("keys", json={"name": scope, "scope": scope, **fields}).raise_for_status().json()
        return Client(self.url, created["secret"])

    def export(self, body, headers=PROTOBUF, path="/v1/traces"):
        return self.post(f"{self.url}{path}", content=body, headers=headers)

    def send_spans(self, *spans, resource=None):
        self.export(request(*spans, resource=resource)).raise_for_status()

    def send_files(self, files):
        for file in files:
            path = "/v1/logs" if file.parent.name == "logs" else "/v1/traces"
            self.export(file.read_bytes(), JSON if file.suffix == ".json" else PROTOBUF, path).raise_for_status()

    def send_runs(self, *runs, resource=None):
        self.send_spans(*(span for run in runs for span in run.spans), resource=resource)

    def json(self, path, **parameters):
        return self.get(path, params=parameters).raise_for_status().json()

    def items(self, path, **parameters):
        page = self.json(path, **parameters)
        while page["next_cursor"]:
            yield from page["items"]
            page = self.json(path, **parameters, cursor=page["next_cursor"])
        yield from page["items"]

    def until(self, path, **expected):
        """The resource, once it has these fields."""

        def check():
            found = self.get(path).json()
            assert {name: found.get(name) for name in expected} == expected
            return found

        return eventually(check)

    def graded(self, run, **expected):
        return self.until(f"traces/{run.id}", **{"state": "complete"} | expected)

    def verdicts(self, last_event_id=None, **parameters):
        return self.events("verdicts/stream", last_event_id, **parameters)

    @contextmanager
    def events(self, path, last_event_id=None, **parameters):
        """An iterator of each event's id and content."""
        headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
        with self.stream("GET", path, params=parameters, headers=headers) as response:
            events = EventSource(response.raise_for_status()).iter_sse()
            yield ((event.id, json.loads(event.data)) for event in events if event.data)


def browser_of(client):
    browser = httpx.Client(
        base_url=client.url, trust_env=False, verify=False, headers={"Accept": "text/html"}, timeout=30
    )
    browser.signed_in = browser.post("/sign-in", data={"key": client.key}, headers=OWN_PAGE)
    return browser


def tally(*, passed=0, failed=0, ungraded=0, pending=0):
    return {"pass": passed, "fail": failed, "ungraded": ungraded, "pending": pending}
