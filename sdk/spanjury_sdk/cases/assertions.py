"""What a run must do to pass a case."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, model_validator

from spanjury_sdk.cases.comparing import OrderMode
from spanjury_sdk.cases.runs import Value

MOST_ASSERTIONS = 50

Text = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Texts = Annotated[tuple[Text, ...], Field(max_length=200)]
Way = Literal["surviving", "telling", "recovering", "avoiding"]


class NoError(Value):
    """The run ends without an error."""

    kind: Literal["no_error"] = "no_error"


class Answers(Value):
    """The run gives an answer that is not blank. Phrases match in any letter case."""

    kind: Literal["answers"] = "answers"
    contains: Texts = Field((), description="Phrases that must all be in the answer.")
    lacks: Texts = Field((), description="Phrases that must not be in it.")


class CallsTool(Value):
    """The run calls a tool."""

    kind: Literal["calls_tool"] = "calls_tool"
    tool: Text
    arguments: dict[str, JsonValue] | None = Field(None, description="A call may have more than these.")
    succeeds: bool = Field(False, description="A call that fails does not count.")


class NeverCalls(Value):
    """The run does not call a tool."""

    kind: Literal["never_calls"] = "never_calls"
    tool: Text
    arguments: dict[str, JsonValue] | None = Field(None, description="Only calls with these are forbidden.")


class Trajectory(Value):
    """The names of the tools that the run calls, against a list."""

    kind: Literal["trajectory"] = "trajectory"
    mode: OrderMode = Field(
        "superset",
        description="strict: the same calls in order. unordered: in any order. subset: no others. "
        "superset: none missing.",
    )
    tools: Texts | None = Field(None, description="Left out, it is the recorded run's calls.")


class NoLoop(Value):
    """No tool is called again and again with the same arguments."""

    kind: Literal["no_loop"] = "no_loop"
    repeats: int = Field(3, ge=2, description="It fails at this many identical calls.")
    ignore: Texts = Field((), description="Tools that are meant to be polled.")


class RequestsRan(Value):
    """Each tool call that the model asks for runs, or the model is told why it did not."""

    kind: Literal["requests_ran"] = "requests_ran"
    ignore: Texts = Field((), description="Tools that are not meant to run.")


class HandlesError(Value):
    """The run meets a recorded error, deals with it, and still answers."""

    kind: Literal["handles_error"] = "handles_error"
    tool: Text | None = Field(None, description="The tool that fails. Left out, it is the model.")
    by: tuple[Way, ...] = Field(
        ("surviving",),
        min_length=1,
        description="One of these is enough. surviving: any answer. telling: the answer admits the failure. "
        "recovering: a further call succeeds. avoiding: the failing call is not made.",
    )
    phrases: Texts = Field((), description="For telling, one must be in the answer. Left out, any English apology.")
    instead: Text | None = Field(None, description="For recovering, the tool that must succeed.")
    max_retries: int | None = Field(None, ge=0, description="How often a call may be repeated once it has failed.")

    @model_validator(mode="after")
    def _has_no_idle_field(self) -> Self:
        for name, way in (("phrases", "telling"), ("instead", "recovering")):
            if getattr(self, name) and way not in self.by:
                raise ValueError(f"`{name}` needs `{way}` in `by`")
        if "surviving" in self.by and len(set(self.by)) > 1:
            raise ValueError("`surviving` accepts any answer, so the other ways in `by` would never count")
        return self


class WithinBudget(Value):
    """The run keeps within limits."""

    kind: Literal["within_budget"] = "within_budget"
    max_tokens: int | None = Field(None, gt=0, description="Input and output together.")
    max_duration_ms: float | None = Field(
        None, gt=0, allow_inf_nan=False, description="Each call counts for as long as it took in the recording."
    )
    max_calls: int | None = Field(None, ge=0, description="Of models and tools together.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.max_tokens is None and self.max_duration_ms is None and self.max_calls is None:
            raise ValueError("set max_tokens, max_duration_ms or max_calls")
        return self


class PassesEvaluator(Value):
    """One of the project's evaluators passes the run. It needs a server."""

    kind: Literal["evaluator"] = "evaluator"
    evaluator: Text = Field(description="Its id.")


LocalKind = NoError | Answers | CallsTool | NeverCalls | Trajectory | NoLoop | RequestsRan | HandlesError | WithinBudget
AssertionKind = LocalKind | PassesEvaluator
Assertion = Annotated[AssertionKind, Field(discriminator="kind")]
Assertions = Annotated[tuple[Assertion, ...], Field(max_length=MOST_ASSERTIONS)]
