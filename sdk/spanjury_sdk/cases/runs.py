"""What an agent did on one input, as it is recorded in production and observed in a replay."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, JsonValue, Tag


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Error(Value):
    type: str | None = None
    message: str = ""


class ToolRequest(Value):
    id: str | None = None
    name: str
    arguments: JsonValue = None


class Message(Value):
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    tool_calls: tuple[ToolRequest, ...] = ()
    tool_call_id: str | None = None


class ToolCall(Value):
    name: str
    arguments: JsonValue = None
    """Decoded. None if they were not captured."""
    result: JsonValue = None
    error: Error | None = None
    result_captured: bool = True
    """Tells a tool that returned None from one whose result is unknown."""
    reported_error: str | None = None
    """What went wrong by the tool's own word, where it returned that instead of raising."""
    masked: bool = False
    """Part of the arguments was replaced before it was stored."""
    duration_ms: float | None = None


class ModelCall(Value):
    model: str | None = None
    messages: tuple[Message, ...] = ()
    """The whole prompt, with its instructions."""
    tools: tuple[str, ...] | None = None
    """The names of the tools on offer. None if they were not captured."""
    reply: Message | None = None
    error: Error | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    duration_ms: float | None = None


def _kind_of(step: object) -> str:
    return "tool" if isinstance(step, ToolCall) or (isinstance(step, dict) and "name" in step) else "model"


Step = Annotated[Annotated[ModelCall, Tag("model")] | Annotated[ToolCall, Tag("tool")], Discriminator(_kind_of)]


class Run(Value):
    steps: tuple[Step, ...] = ()
    """In the order in which they began."""
    answer: str | None = None
    error: Error | None = None
    """What ended it."""
    captured: bool = True
    """False if its texts were not recorded, so that a missing answer proves nothing."""
    complete: bool = True
    """False if spans were lost, so that a missing call or error proves nothing."""
    duration_ms: float | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [each for each in self.steps if isinstance(each, ToolCall)]

    @property
    def model_calls(self) -> list[ModelCall]:
        return [each for each in self.steps if isinstance(each, ModelCall)]
