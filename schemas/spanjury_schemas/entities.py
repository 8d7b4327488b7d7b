"""Configuration, as it is kept on the `control` topic."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from spanjury_schemas.words import Env, Scope

Slug = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.-]*$", max_length=64)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Names = Annotated[tuple[Name, ...], Field(max_length=1000)]


class Entity(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    collection: ClassVar[str]

    id: Slug
    version: int = Field(0, description="Counts the changes to it. Set by the server.")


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


AnyEvaluator = Annotated[
    RunOutcome | ToolSuccess | ToolConsistency | Latency | RequiredTools, Field(discriminator="kind")
]

DEFAULT_EVALUATORS = (
    RunOutcome(id="run_outcome"),
    ToolSuccess(id="tool_success"),
    ToolConsistency(id="tool_consistency"),
    Latency(id="latency"),
    RequiredTools(id="required_tools"),
)

ENTITY_TYPES: dict[str, Any] = {
    Project.collection: Project,
    ApiKey.collection: ApiKey,
    Evaluator.collection: AnyEvaluator,
}
