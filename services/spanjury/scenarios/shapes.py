"""What the API takes and gives. Nothing that it gives has a place for a secret."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from spanjury.providers.shapes import Key
from spanjury_schemas.entities import Name, Slug
from spanjury_schemas.scenarios import Endpoint, EndpointSettings, ScenarioDraft, UserMessage


class NewEndpoint(EndpointSettings, frozen=True, hide_input_in_errors=True):
    secret: Key | None = Field(None, description="It is stored encrypted, and never shown again.")


class EndpointShown(EndpointSettings, frozen=True):
    id: str
    version: int
    has_secret: bool

    @classmethod
    def of(cls, endpoint: Endpoint) -> Self:
        return cls(**endpoint.model_dump(exclude={"sealed_secret"}), has_secret=bool(endpoint.sealed_secret))


class Greeting(BaseModel, extra="forbid"):
    message: UserMessage = "Hello"


class Tried(BaseModel):
    ok: bool
    reply: str | None = None
    error: str | None = None
    session: str | None = Field(None, description="The session id that the agent gave, if it gave one.")
    latency_ms: float | None = None
    trace_id: str | None = Field(None, description="The agent's own spans should join this trace.")


class NewScenario(ScenarioDraft, frozen=True):
    id: Slug | None = Field(None, description="Null has one made.")


class Origin(BaseModel, extra="forbid"):
    conversation_id: str | None = Field(None, max_length=1000)
    trace_id: str | None = Field(None, max_length=32)
    title: Name | None = Field(None, description="Null takes the first message's beginning.")
    enabled: bool = Field(False, description="It is off at first, because it repeats what a real user asked for.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.conversation_id) == bool(self.trace_id):
            raise ValueError("give either `conversation_id` or `trace_id`")
        return self
