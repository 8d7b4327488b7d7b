"""A case, whole: it needs neither its trace nor a server."""

from spanjury_sdk.cases.assertions import Assertions
from spanjury_sdk.cases.runs import Message, ModelCall, Run, ToolCall, Value


class Source(Value):
    trace_id: str
    cluster_id: str | None = None
    user_id: str | None = None


class Case(Value):
    id: str
    version: int = 0
    title: str
    agent: str
    source: Source
    assertions: Assertions = ()
    history: tuple[Message, ...] = ()
    """The turns before."""
    input: str
    recording: Run
    """The run that failed. It is the reference trajectory too."""
    further_replies: tuple[ModelCall, ...] = ()
    """Calls that only mended code makes, recorded later from a live model."""
    further_results: tuple[ToolCall, ...] = ()
    """Tool calls that only mended code makes, with what they are to return. People write these."""
