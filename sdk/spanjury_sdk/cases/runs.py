"""What an agent did on one input, as it is recorded in production and observed in a replay."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue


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


class Run(Value):
    steps: tuple[ModelCall | ToolCall, ...] = ()
    """In the order in which they began."""
    answer: str | None = None
    error: Error | None = None
    """What ended it."""

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [each for each in self.steps if isinstance(each, ToolCall)]

    @property
    def model_calls(self) -> list[ModelCall]:
        return [each for each in self.steps if isinstance(each, ModelCall)]
