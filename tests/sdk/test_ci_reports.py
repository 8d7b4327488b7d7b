"""What `spanjury-ci` tells a terminal, JUnit's readers and GitHub."""

import json
import os
import subprocess
from datetime import UTC, datetime

import pytest
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

from spanjury_sdk.cases.results import Finding
from spanjury_sdk.ci import gating
from spanjury_sdk.ci.__main__ import run
from spanjury_sdk.ci.arguments import parse
from spanjury_sdk.ci.checkout import revision_for
from spanjury_sdk.gate_policy import decide, item_of, opened
from spanjury_sdk.gates import Attempt, GateRequest
from spanjury_sdk.revision import Revision
from tests.support.github import HEAD, WORKFLOW, GitHub
from tests.support.waiting import free_port

HOSTILE = "`` @team #1 <img src=x> [a](http://127.0.0.1) \x1b[2J\x00 🐛\n```\n````\n::error::x ##[error]\n</details>"
PERSON = {"login": "maintainer", "type": "User"}


def outside_ci(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "SPANJURY_", "CI_", "BUILDKITE_", "CIRCLE_", "GIT_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def workspace(monkeypatch, tmp_path):
    outside_ci(monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def github(monkeypatch, tmp_path):
    with GitHub() as github:
        for name, value in github.variables(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield github


@pytest.fixture
def report(monkeypatch):
    """Runs the command on a gate of these items, or on one that raises."""

    def report(*items, agent="support", raises=None):
        def gate(*_):
            if raises:
                raise raises
            summary = opened("g1", GateRequest(agent=agent, commit=HEAD), now := datetime.now(UTC))
            return decide(summary.model_copy(update={"url": "http://127.0.0.1/gates/g1?project=p"}), items, None, now)

        monkeypatch.setattr(gating, "_gate", gate)
        return run(["gate", "--agent", agent, "--junit", "out/junit.xml"])

    return report


def item(*statuses, title="Refunds twice", reason="It called refund twice.", difference="-once\n+twice"):
    findings = [Finding(about="tools", status=each, reason=reason, difference=difference) for each in statuses]
    return item_of("case", "c1", title, [Attempt(status=each.status, findings=(each,)) for each in findings], None)


def outcomes():
    (suite,) = JUnitXml.fromfile("out/junit.xml")
    found = [type(test.result[0]) if test.result else None for test in suite]
    assert (suite.tests, suite.failures, suite.errors) == (len(found), found.count(Failure), found.count(Error))
    return found


def test_a_red_gate_gives_its_reasons_and_then_turns_green_in_one_comment(report, github, tmp_path, capsys):
    assert report(item("pass"), item("undecided"), item("fail", "pass")) == 1

    (comment,) = github.comments
    for text in (capsys.readouterr().out, comment["body"], (tmp_path / "summary.md").read_text()):
        for expected in ("It called refund twice.", "| +twice", "1 of 2 runs passed", "1 failed, 1 undecided"):
            assert expected in text
    assert outcomes() == [Failure, Failure, Error, None]
    assert (tmp_path / "output").read_text() == "status=fail\nurl=http://127.0.0.1/gates/g1?project=p\n"

    assert report(item("pass")) == 0
    assert (github.comments, "twice" in comment["body"], outcomes()) == ([comment], False, [None, None])
    assert report() == 1
    assert ("NO COVERAGE" in comment["body"], outcomes()) == (True, [Error])
    assert [each["state"] for each in github.statuses][1::2] == ["failure", "success", "failure"]
    assert {(each["sha"], each["context"]) for each in github.statuses} == {(HEAD, "spanjury/support")}


@pytest.mark.parametrize("user", [WORKFLOW, PERSON])
def test_only_our_own_comment_for_that_agent_is_updated(report, github, user):
    github.user = user
    for _ in range(120):
        github.add_comment("Looks good.", PERSON)
    report(item("fail"))
    ours = github.comments[-1]
    github.add_comment(ours["body"], {"login": "stranger", "type": "User"})
    github.add_comment(f"> {ours['body']}", user)
    github.add_comment(None, None)
    report(item("fail"), agent="billing")
    others = [dict(each) for each in github.comments if each is not ours]

    report(item("pass"))

    assert "PASS" in ours["body"]
    assert [each for each in github.comments if each is not ours] == others
    assert len(others) == 124


def test_trace_text_stays_text_and_within_githubs_limits(report, github, capsys):
    hostile = item("fail", title=HOSTILE, reason=HOSTILE, difference=HOSTILE)
    long = item("fail", reason="r" * 5000, difference=("d" * 1000 + "\n") * 100)

    assert report(*[long] * 20, hostile.model_copy(update={"change": "regressed", "title": f" {HOSTILE}"})) == 1
    first = github.comments[0]["body"]
    assert report(agent=HOSTILE, raises=OSError(HOSTILE * 100)) == 2

    assert "no room here for" in first
    for body in (first, github.comments[1]["body"]):
        blocks = MarkdownIt().parse(body.partition("\n")[2])
        tokens = [each for block in blocks for each in block.children or [block]]
        prose = "".join(each.content for each in tokens if each.type not in ("fence", "code_inline"))
        assert "@team" in body and not set(prose) & set("@#<`")
        assert [each.attrs["href"] for each in tokens if each.attrs] in ([], ["http://127.0.0.1/gates/g1?project=p"])
    printed = "".join(capsys.readouterr())
    assert "\x1b" not in printed and "##[" not in printed
    assert not [line for line in printed.splitlines() if line.lstrip().startswith("::")]
    assert outcomes() == [Error]


def test_trouble_with_github_warns_and_leaves_the_exit_code(report, github, monkeypatch, capsys):
    github.outages = 1
    assert report(item("pass")) == 0
    assert (len(github.statuses), capsys.readouterr().err) == (2, "")

    github.read_only = True
    assert (report(item("pass")), report(item("fail"))) == (0, 1)
    warnings = capsys.readouterr().err
    assert "`statuses: write`" in warnings and "`pull-requests: write`" in warnings
    monkeypatch.setenv("GITHUB_TOKEN", "expired")
    assert report(item("pass")) == 0
    assert "401: Bad credentials" in capsys.readouterr().err


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ZeroDivisionError()])
def test_a_crash_leaves_nothing_green_or_pending(report, github, error):
    report(item("pass"))

    assert report(raises=error) == 2

    assert (github.statuses[-1]["state"], outcomes()) == ("error", [Error])
    assert "ERROR" in github.comments[0]["body"]


def test_expected_errors_are_one_line(github, monkeypatch, capsys):
    monkeypatch.setattr("urllib3.util.Retry.sleep", lambda *_: None)
    dead = ["--agent=a", "--key=k", f"--url=http://127.0.0.1:{free_port()}"]
    for arguments, expected in [
        (["gate"], "Name the agent"),
        (["gate", "--agent=a"], "Set SPANJURY_URL"),
        (["gate", *dead], "Connection refused"),
        (["pull", *dead, "--url=spanjury"], "must begin with http://"),
        (["pull", *dead, "--url=http://["], "Cannot reach"),
        (["simulate", *dead, "--min-pass-rate=90"], "min_pass_rate: Input should be less than or equal to 1"),
        (["replay", "a:b", "--agent=a", "--cases=nowhere"], "nowhere: there is no such folder"),
        (["replay", "a:b", "--agent=a", "--cases=.", "--scenarios"], "need a server"),
        (["gate", *dead, "--junit=."], "Is a directory"),
    ]:
        assert run(arguments) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert expected in line
    assert github.statuses[-1]["state"] == "error"
    for target, expected in [([], "give either"), (["src/app.py"], "is not an entry point")]:
        with pytest.raises(SystemExit, match="2"):
            run(["replay", "--agent=a", *target])
        assert expected in capsys.readouterr().err


def test_the_revision_comes_from_the_event_or_variables_or_git(monkeypatch, tmp_path):
    def revision(*options, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return revision_for(parse(["replay", "a:b", *options]))

    def git(command):
        return subprocess.check_output(
            ["git", "-c", "user.name=t", "-c", "user.email=t@t", *command.split()], text=True
        )

    with GitHub() as github:
        assert revision(**github.variables(tmp_path)) == Revision(HEAD, "mend", "main", 7)
        assert revision("--commit=c", **github.variables(tmp_path, fork=True)) == Revision(
            "c", "stranger:mend", "main", 7
        )
    (tmp_path / "push.json").write_text(json.dumps({"repository": {"default_branch": "trunk"}}))
    push = {"GITHUB_EVENT_PATH": "push.json", "GITHUB_SHA": "c", "GITHUB_REF_NAME": "trunk", "GITHUB_BASE_REF": ""}
    assert revision(**push) == Revision("c", "trunk", "trunk")
    gitlab = {"CI_COMMIT_SHA": "c", "CI_COMMIT_REF_NAME": "mend", "CI_MERGE_REQUEST_IID": "3"}
    assert revision(**gitlab, CI_MERGE_REQUEST_TARGET_BRANCH_NAME="next") == Revision("c", "mend", "next", 3)
    assert revision(BUILDKITE_COMMIT="c", BUILDKITE_PULL_REQUEST="false") == Revision("c", None, "main")

    for command in ("init -qb work", "add push.json", "commit -qm first"):
        git(command)
    commit = git("rev-parse HEAD").strip()
    assert revision() == Revision(commit, "work", "main")
    (tmp_path / "push.json").write_text("")
    assert revision() == Revision(f"{commit}-dirty", None, "main")
