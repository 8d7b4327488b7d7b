"""Stands in for GitHub's REST API, on loopback, and records each request that departs from it.

Paths, parameters and bodies are those of five operations in GitHub's OpenAPI description (@octokit/openapi 24.0.0).
The limits on text are not in it. They are those that GitHub's answers of 422 name.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft202012Validator

REPOSITORY = "shop/agent"
TOKEN = "workflow-token"
HEAD, MERGE = "a" * 40, "b" * 40
WORKFLOW = {"login": "github-actions[bot]", "type": "Bot"}


def _object(required, **properties):
    return {"type": "object", "properties": properties, "required": [required], "additionalProperties": False}


_STATUS = _object(
    "state",
    state={"enum": ["error", "failure", "pending", "success"]},
    target_url={"type": ["string", "null"], "pattern": "^https?://"},
    description={"type": ["string", "null"], "maxLength": 140, "pattern": "^[\0-\uffff]*$"},
    context={"type": "string"},
)
_COMMENT = _object("body", body={"type": "string", "maxLength": 65_536})
_OPERATIONS = [
    ("POST", rf"/repos/{REPOSITORY}/statuses/([0-9a-f]{{40}})", _STATUS, "create_commit_status"),
    ("GET", rf"/repos/{REPOSITORY}/issues/(\d+)/comments", None, "list_comments"),
    ("POST", rf"/repos/{REPOSITORY}/issues/(\d+)/comments", _COMMENT, "create_comment"),
    ("PATCH", rf"/repos/{REPOSITORY}/issues/comments/(\d+)", _COMMENT, "update_comment"),
    ("GET", "/(user)", None, "get_authenticated"),
]
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_REFUSAL = 403, {"message": "Resource not accessible by integration"}


class GitHub(ThreadingHTTPServer):
    """Leaving its block asserts that no request was at fault."""

    def __init__(self, user=WORKFLOW):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.user, self.read_only = f"http://127.0.0.1:{self.server_port}", user, False
        self.statuses, self.comments, self.faults = [], [], []
        self.outages = 0
        """So many of the next requests get a 502."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert self.faults == []

    def variables(self, folder, head=HEAD, number=7, fork=False):
        """Those of a workflow that runs on a pull request. Its files go in the folder."""
        owner = "stranger" if fork else "shop"
        sides = {
            "head": {"sha": head, "ref": "mend", "label": f"{owner}:mend", "repo": {"full_name": f"{owner}/agent"}},
            "base": {"ref": "main", "repo": {"full_name": REPOSITORY}},
        }
        (folder / "event.json").write_text(json.dumps({"pull_request": {"number": number, **sides}}))
        return {
            "GITHUB_API_URL": self.url,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SHA": MERGE,
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_OUTPUT": str(folder / "output"),
        }

    def add_comment(self, body, user, number=7):
        self.comments.append(comment := {"id": 1000 + len(self.comments), "body": body, "user": user, "on": number})
        return comment

    def create_commit_status(self, commit, body):
        self.statuses.append(status := body | {"sha": commit})
        return 201, status

    def list_comments(self, number, _, per_page="30", page="1", since=None):
        size, found = min(int(per_page), 100), [each for each in self.comments if each["on"] == int(number)]
        following = f"{self.url}/repos/{REPOSITORY}/issues/{number}/comments?per_page={size}&page={int(page) + 1}"
        link = {"Link": f'<{following}>; rel="next"'} if found[size * int(page) :] else {}
        return 200, found[size * (int(page) - 1) :][:size], link

    def create_comment(self, number, body):
        return 201, self.add_comment(body["body"], self.user, int(number))

    def update_comment(self, comment_id, body):
        """A token that may write can edit anyone's."""
        comment = self.comments[int(comment_id) - 1000]
        comment.update(body)
        return 200, comment

    def get_authenticated(self, *_):
        return _REFUSAL if self.user["type"] == "Bot" else (200, self.user)

    def handle_error(self, request, address):
        self.faults.append("A request had a parameter or a body that its operation does not take.")
        super().handle_error(request, address)

    def answer(self, method, address, headers, content):
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        expected = _HEADERS | ({"Content-Type": "application/json"} if content else {})
        if not headers["User-Agent"] or {name: headers[name] for name in expected} != expected:
            return self._fault(400, f"The headers are {dict(headers)}")
        if self.outages:
            self.outages -= 1
            return 502, {"message": "Server Error"}
        for verb, pattern, schema, operation in _OPERATIONS:
            if verb == method and (found := re.fullmatch(pattern, address.path)):
                body = json.loads(content) if schema else None
                if schema and (errors := [each.message for each in Draft202012Validator(schema).iter_errors(body)]):
                    return self._fault(422, f"{operation}: {errors}")
                if self.read_only and method != "GET":
                    return _REFUSAL
                return getattr(self, operation)(found[1], body, **dict(parse_qsl(address.query)))
        return self._fault(404, f"There is no {method} {address.path}")

    def _fault(self, status, message):
        self.faults.append(message)
        return status, {"message": message}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, body, *headers = self.server.answer(self.command, urlsplit(self.path), self.headers, content)
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_):
        pass
