"""Which revision is being gated: by the options, else by the CI service, else by git."""

import os
import subprocess
from argparse import Namespace

from spanjury_sdk.ci.terminal import CommandError
from spanjury_sdk.revision import Revision, revision_in_ci


def revision_for(arguments: Namespace) -> Revision:
    known = revision_in_ci()
    commit, branch = arguments.commit or known.commit, arguments.branch or known.branch
    if not commit:
        commit = _git("rev-parse", "--verify", "HEAD")
        # Work in progress must not become the baseline, or be named as the commit that fixed a case.
        if commit and arguments.action == "replay" and _git("status", "--porcelain", "--untracked-files=no"):
            commit += "-dirty"
        else:
            branch = branch or _git("branch", "--show-current")
    base = arguments.base_branch or known.base_branch
    base = base or (_git("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or "main").removeprefix("origin/")
    return Revision(commit, branch, base, arguments.pull_request or known.pull_request)


def require_the_change() -> None:
    """This event checks out the base branch by default, whose result would go on the pull request."""
    is_target = os.getenv("GITHUB_EVENT_NAME") == "pull_request_target"
    if is_target and _git("rev-parse", "HEAD") == os.getenv("GITHUB_SHA"):
        raise CommandError("This is the base branch's code, and not the pull request's. Run on `pull_request`.")


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip() or None
