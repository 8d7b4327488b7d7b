"""A commit's status and a pull request's one comment, through GitHub's REST API."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from typing import Any, Literal
from urllib.parse import quote

import requests

from spanjury_sdk.calling import cause_of, fault_in, session_for
from spanjury_sdk.ci.terminal import inert

State = Literal["pending", "success", "failure", "error"]

COMMENT_LIMIT = 65_536
_DESCRIPTION_LIMIT = 140
_CONTEXT_LIMIT = 255
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_TIMEOUT_SECONDS = 15


class GitHubError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.is_refusal = status in (403, 404)


class GitHub:
    def __init__(self, api_url: str, token: str, repository: str, name: str) -> None:
        self._api, self._repository = api_url.rstrip("/"), f"repos/{quote(repository)}"
        self._fault = fault_in(api_url, token)
        self._context = _short(f"spanjury/{name}", _CONTEXT_LIMIT)
        self.marker = f"<!-- spanjury-gate {sha256(name.encode(errors='replace')).hexdigest()[:16]} -->\n"
        # A status may be set twice, but a comment that is posted twice is two comments.
        self._patient = session_for(token, repeatable=("GET", "PATCH", "POST"))
        self._once = session_for(token)

    def set_status(self, commit: str, state: State, description: str, link: str | None) -> None:
        body = {"state": state, "context": self._context, "description": _short(description, _DESCRIPTION_LIMIT)}
        path = f"{self._repository}/statuses/{quote(commit, safe='')}"
        self._call(self._patient, "POST", path, json=body | {"target_url": link})

    def comment(self, pull_request: int, markdown: str) -> None:
        path, body = f"{self._repository}/issues/{pull_request}/comments", {"body": self.marker + markdown}
        # Anyone can write the marker, and a reply that quotes our comment has it further down.
        marked = [each for each in self._pages(path) if (each.get("body") or "").startswith(self.marker.strip())]
        login = self._own_login() if marked else None
        if ours := [each for each in marked if _is_by(each.get("user") or {}, login)]:
            try:
                self._call(self._patient, "PATCH", f"{self._repository}/issues/comments/{ours[-1]['id']}", json=body)
                return
            except GitHubError as error:
                # It has just been deleted, or is another app's.
                if not error.is_refusal:
                    raise
        self._call(self._once, "POST", path, json=body)

    def _own_login(self) -> str | None:
        """None for a workflow's or an app's token, which may not ask."""
        try:
            return str(self._call(self._patient, "GET", "user").json()["login"])
        except GitHubError as error:
            if not error.is_refusal:
                raise
            return None

    def _pages(self, path: str) -> Iterator[dict[str, Any]]:
        for page in count(1):
            response = self._call(self._patient, "GET", path, params={"per_page": 100, "page": page})
            yield from response.json()
            if "next" not in response.links:
                return

    def _call(self, session: requests.Session, method: str, path: str, **options: Any) -> requests.Response:
        if self._fault:
            raise GitHubError(self._fault)
        url = f"{self._api}/{path}"
        try:
            response = session.request(method, url, headers=_HEADERS, timeout=_TIMEOUT_SECONDS, **options)
            answer = response.json() if response.status_code < 500 else {}
        except (requests.RequestException, ValueError) as error:
            raise GitHubError(f"no answer from the API at {self._api}: {cause_of(error)}") from error
        if not response.ok:
            said = inert(str(answer.get("message", response.reason)), 300)
            raise GitHubError(f"GitHub answered {response.status_code}: {said}", response.status_code)
        return response


def _is_by(author: dict[str, Any], login: str | None) -> bool:
    return author.get("login") == login if login else author.get("type") == "Bot"


def _short(text: str, limit: int) -> str:
    """A status takes no character of four bytes, such as an emoji."""
    return "".join(each if each <= "\uffff" else "?" for each in inert(text, limit))
