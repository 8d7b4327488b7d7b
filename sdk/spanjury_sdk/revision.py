"""Which code a CI job is running, by what its service says."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# GitHub, GitLab, CircleCI, Buildkite, Bitbucket, Azure Pipelines and Jenkins. A pull request's own name comes first.
_COMMIT = """GITHUB_SHA CI_MERGE_REQUEST_SOURCE_BRANCH_SHA CI_COMMIT_SHA CIRCLE_SHA1 BUILDKITE_COMMIT BITBUCKET_COMMIT
    SYSTEM_PULLREQUEST_SOURCECOMMITID BUILD_SOURCEVERSION GIT_COMMIT"""
_BRANCH = """GITHUB_HEAD_REF GITHUB_REF_NAME CI_COMMIT_REF_NAME CIRCLE_BRANCH BUILDKITE_BRANCH BITBUCKET_BRANCH
    SYSTEM_PULLREQUEST_SOURCEBRANCH BUILD_SOURCEBRANCH CHANGE_BRANCH BRANCH_NAME"""
_BASE = """GITHUB_BASE_REF CI_MERGE_REQUEST_TARGET_BRANCH_NAME BUILDKITE_PULL_REQUEST_BASE_BRANCH
    BITBUCKET_PR_DESTINATION_BRANCH SYSTEM_PULLREQUEST_TARGETBRANCH CHANGE_TARGET CI_DEFAULT_BRANCH
    BUILDKITE_PIPELINE_DEFAULT_BRANCH"""
_PULL_REQUEST = """CI_MERGE_REQUEST_IID CIRCLE_PULL_REQUEST BUILDKITE_PULL_REQUEST BITBUCKET_PR_ID
    SYSTEM_PULLREQUEST_PULLREQUESTNUMBER SYSTEM_PULLREQUEST_PULLREQUESTID CHANGE_ID"""


@dataclass(frozen=True)
class Revision:
    commit: str | None = None
    branch: str | None = None
    base_branch: str | None = None
    pull_request: int | None = None


def revision_in_ci() -> Revision:
    event = _github_event()
    if commit := _at(event, "pull_request.head.sha"):
        # GITHUB_SHA is a merge commit here, whose status no pull request shows.
        is_fork = _at(event, "pull_request.head.repo.full_name") != _at(event, "pull_request.base.repo.full_name")
        # A fork's `main` must not pass for ours. Its label is `owner:main`.
        branch = _at(event, "pull_request.head.label" if is_fork else "pull_request.head.ref")
        return Revision(commit, branch, _at(event, "pull_request.base.ref"), _at(event, "pull_request.number"))
    base = _first(_BASE) or _at(event, "repository.default_branch")
    number = (_first(_PULL_REQUEST) or "").rpartition("/")[2]
    return Revision(_first(_COMMIT), _first(_BRANCH), base, int(number) if number.isdecimal() else None)


def _first(names: str) -> str | None:
    values = (os.environ.get(name, "").removeprefix("refs/heads/") for name in names.split())
    return next((value for value in values if value not in ("", "HEAD")), None)


def _github_event() -> Any:
    try:
        return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    except (KeyError, OSError, ValueError):
        return None


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
