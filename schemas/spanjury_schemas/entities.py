"""Configuration, as it is kept on the `control` topic."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

import polars as pl
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from spanjury_schemas.words import Env, Scope

Slug = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.-]*$", max_length=64)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Names = Annotated[tuple[Name, ...], Field(max_length=1000)]


class Entity(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    collection: ClassVar[str]

    id: Slug
    version: int = Field(0, description="Counts the changes to it. Set by the server.")


class Installation(Entity):
    """Ties tables to the log that they were filled from."""

    collection = "installation"

    token: str


class Project(Entity):
    collection = "projects"

    name: Name


class ApiKey(Entity):
    collection = "keys"

    name: Name
    scope: Scope
    env: Env | None = None
    digest: str
    created_at: datetime


class Evaluator(Entity):
    """What every kind of evaluator has: which traces it sees, and whether it can fail them."""

    collection = "evaluators"

    kind: str
    enabled: bool = True
    advisory: bool | None = Field(
        None, description="An advisory score never changes a verdict. Null takes the kind's default."
    )
    agents: Names = Field((), description="Only these agents. Empty means all.")
    envs: tuple[Env, ...] = Field((), description="Only these environments. Empty means all.")
    sample_rate: float = Field(1.0, ge=0, le=1, description="The share of traces that it grades.")

    @property
    def blocks(self) -> bool:
        return not self.advisory


class RunOutcome(Evaluator):
    """Fails a run that ended in an error, or that never recovered from a failed model call or agent."""

    kind: Literal["run_outcome"] = "run_outcome"


class ToolSuccess(Evaluator):
    """Fails a run in which a tool call failed."""

    kind: Literal["tool_success"] = "tool_success"


class ToolConsistency(Evaluator):
    """Fails a run in which the model asked for a tool call that never ran."""

    kind: Literal["tool_consistency"] = "tool_consistency"
    ignore: Names = Field((), description="Tools that are not meant to run inside the trace.")


class Latency(Evaluator):
    """Fails a run that took longer than its budget."""

    kind: Literal["latency"] = "latency"
    budget_ms: float | None = Field(None, gt=0, description="Until it is set, 60 s applies as advice.")

    @property
    def blocks(self) -> bool:
        return self.budget_ms is not None if self.advisory is None else not self.advisory


class RequiredTools(Evaluator):
    """Fails a run that did not call each of the listed tools."""

    kind: Literal["required_tools"] = "required_tools"
    tools: Names = ()


class _Advice(Evaluator):
    """Judges by signs that can mislead, so it blocks only when told to."""

    @property
    def blocks(self) -> bool:
        return self.advisory is False


class ToolLoop(_Advice):
    """Fails a run that called a tool again and again with the same arguments."""

    kind: Literal["tool_loop"] = "tool_loop"
    repeats: int = Field(3, ge=2, le=1_000_000, description="It fails at this many identical calls.")
    ignore: Names = Field((), description="Tools that are meant to be polled.")


class ToolErrorInResult(_Advice):
    """Fails a run in which a tool call has no error status, but its result reports an error."""

    kind: Literal["tool_error_in_result"] = "tool_error_in_result"


AnyEvaluator = Annotated[
    RunOutcome | ToolSuccess | ToolConsistency | Latency | RequiredTools | ToolLoop | ToolErrorInResult,
    Field(discriminator="kind"),
]

DEFAULT_EVALUATORS = (
    RunOutcome(id="run_outcome"),
    ToolSuccess(id="tool_success"),
    ToolConsistency(id="tool_consistency"),
    Latency(id="latency"),
    RequiredTools(id="required_tools"),
    ToolLoop(id="tool_loop"),
    ToolErrorInResult(id="tool_error_in_result"),
)

PerMillion = Annotated[float, Field(ge=0, le=1e6, description="US dollars for a million tokens.")]


class Price(Entity):
    """What a project pays for a model, in place of its list price."""

    collection = "prices"

    model: Name = Field(description="The model's name, in any letter case. `*` stands for any text.")
    input: PerMillion
    output: PerMillion
    cache_read: PerMillion | None = Field(None, description="Null means the price of input.")
    cache_write: PerMillion | None = Field(None, description="Null means the price of input.")
    reasoning: PerMillion | None = Field(None, description="Null means the price of output.")


def _usable(pattern: str) -> str:
    try:
        matches_nothing = pl.Series([""]).str.contains(pattern).item()
    except pl.exceptions.PolarsError as error:
        raise ValueError(str(error).partition("\n\n")[0]) from error
    if matches_nothing:
        raise ValueError("the pattern matches the empty text")
    return pattern


Patterns = Annotated[tuple[Annotated[Name, AfterValidator(_usable)], ...], Field(max_length=50)]


class Privacy(Entity):
    """What is removed from a project's spans before anything is stored, besides credentials."""

    collection = "privacy"

    id: Literal["privacy"] = "privacy"
    patterns: Patterns = Field((), description="Regular expressions for text to mask.")
    keys: Patterns = Field((), description="Regular expressions for the names of attributes to mask.")
    drop_content: bool = Field(False, description="Drops messages, tool arguments and results.")


ENTITY_TYPES: dict[str, Any] = {
    Installation.collection: Installation,
    Project.collection: Project,
    ApiKey.collection: ApiKey,
    Price.collection: Price,
    Privacy.collection: Privacy,
    Evaluator.collection: AnyEvaluator,
}
