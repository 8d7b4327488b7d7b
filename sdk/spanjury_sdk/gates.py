"""What a gate is asked, and what it answers. `gate_policy` has its rules."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from spanjury_sdk.cases.results import Finding, Replay, Status
from spanjury_sdk.cases.runs import Value

MAX_REQUEST_BYTES = 64 * 2**20
MAX_REPLAYS = 10_000
MAX_REPEATS = 20

GateStatus = Literal["running", "pass", "fail", "no_coverage", "error"]
SourceKind = Literal["case", "scenario", "trace"]
Change = Literal["regressed", "fixed", "still_failing", "new", "flaky"]

_Name = Annotated[str, StringConstraints(min_length=1, max_length=500)]


class GateRequest(Value):
    agent: _Name
    commit: _Name | None = None
    branch: _Name | None = None
    base_branch: _Name = Field("main", description="The baseline is the latest finished gate on it.")
    pull_request: int | None = Field(None, ge=1, lt=2**31, description="A pull request's gate is never a baseline.")
    replays: tuple[Replay, ...] | None = Field(
        None,
        max_length=MAX_REPLAYS,
        description="Unless null, every active case of the agent counts. Several replays of a case are its repeats.",
    )
    scenarios: bool | Annotated[tuple[_Name, ...], Field(max_length=1000)] = Field(
        False, description="Whether to play the agent's enabled scenarios, or the ids of those to play."
    )
    repeats: int = Field(1, ge=1, le=MAX_REPEATS, description="How often each scenario is played.")
    traces: bool = Field(True, description="Whether the agent's `ci` traces whose release is `commit` count.")
    min_pass_rate: float = Field(1, ge=0, le=1)
    timeout_s: float = Field(600, gt=0, le=7200, description="What has not been graded by then is undecided.")

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.sources:
            raise ValueError("Nothing feeds this gate. Give `replays`, `scenarios`, or a `commit` for its traces.")
        return self

    @property
    def sources(self) -> tuple[SourceKind, ...]:
        feeds: dict[SourceKind, bool] = {
            "case": self.replays is not None,
            "scenario": bool(self.scenarios),
            "trace": self.traces and self.commit is not None,
        }
        return tuple(kind for kind, feeding in feeds.items() if feeding)


class _Answer(BaseModel):
    """A newer server may say more than this client knows."""

    model_config = ConfigDict(frozen=True, extra="ignore")


class Attempt(_Answer):
    """One run of an item."""

    status: Status
    findings: tuple[Finding, ...] = ()
    trace_id: str | None = None
    latency_ms: float | None = None
    tokens: int | None = None
    recorded: bool = Field(False, description="The model's replies came from a recording.")


class Tally(_Answer):
    passed: int = 0
    failed: int = 0
    undecided: int = 0


class Item(_Answer):
    """A case, a scenario, or the traces that have one input."""

    source: SourceKind
    id: str
    title: str
    cluster_id: str | None = None
    status: Status = Field(description="It fails if an attempt fails, and passes if every attempt passes.")
    attempts: tuple[Attempt, ...]
    tally: Tally
    pass_share: float
    interval: tuple[float, float] | None = Field(None, description="95% Wilson, if there are several attempts.")
    baseline: Tally | None = None
    change: Change | None = None
    confirmed: bool = Field(False, description="Repeats bear the regression out, so it blocks at any pass rate.")

    @property
    def telling(self) -> Attempt:
        """The first attempt that has the item's status."""
        return next(each for each in self.attempts if each.status == self.status)

    @property
    def problems(self) -> list[Finding]:
        """Why it did not pass, failures first."""
        return [each for status in ("fail", "undecided") for each in self.telling.findings if each.status == status]


class GateSummary(_Answer):
    id: str
    agent: str
    commit: str | None = None
    branch: str | None = None
    base_branch: str = "main"
    pull_request: int | None = None
    sources: tuple[SourceKind, ...]
    min_pass_rate: float = 1
    status: GateStatus = Field("running", description="Only `pass` is green.")
    reason: str = Field("", description="Why it has that status, in a sentence.")
    passed: int = 0
    failed: int = 0
    undecided: int = 0
    pass_rate: float | None = Field(None, description="The mean of the items' pass shares. Null with no items.")
    changes: dict[Change, int] = {}
    warnings: tuple[str, ...] = ()
    baseline_id: str | None = None
    baseline_commit: str | None = None
    url: str | None = Field(None, description="Its page. Null if it ran with no server.")
    created_at: datetime
    finished_at: datetime | None = None


class Gate(GateSummary):
    items: tuple[Item, ...] = Field((), description="The worst first. While it runs, those that have been judged.")
