"""The kinds of span. Each is a decorator, with or without arguments, and a context manager."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from spanjury_sdk.tracing import labels
from spanjury_sdk.tracing.spans import HANDOFF_FROM, UNSET, Kind, Plan
from spanjury_sdk.tracing.wrapping import Traced

F = TypeVar("F", bound=Callable[..., Any])


class Tracer:
    """Makes spans of one kind. `options` maps its keywords to attributes, and `spread` to those of all spans inside."""

    def __init__(self, kind: Kind, options: dict[str, str] | None = None, spread: dict[str, str] | None = None) -> None:
        self._kind, self._options, self._spread = kind, options or {}, spread or {}

    @overload
    def __call__(self, function: F, /) -> F: ...

    @overload
    def __call__(self, name: str | None = None, *, input: Any = ..., **options: object) -> Traced: ...

    def __call__(self, name: Any = None, *, input: Any = UNSET, **options: object) -> Any:  # noqa: A002
        is_frameworks_tool = self._kind.is_tool and not isinstance(name, str) and hasattr(name, "description")
        if callable(name) or isinstance(name, classmethod | property) or is_frameworks_tool:
            return Traced(Plan(self._kind))(name)
        attributes, spread = {}, {}
        for keyword, value in options.items():
            if keyword in self._spread:
                spread[self._spread[keyword]] = value
            else:
                attributes[self._options.get(keyword, f"metadata.{keyword}")] = value
        return Traced(Plan(self._kind, name, attributes, spread, input))


_PROVIDER = {"provider": "gen_ai.provider.name"}
_SAMPLING = "temperature top_p top_k max_tokens frequency_penalty presence_penalty seed".split()

agent = Tracer(
    Kind("invoke_agent", name_key="gen_ai.agent.name", speaks=True),
    {"description": "gen_ai.agent.description", "handoff_from": HANDOFF_FROM},
    {"conversation": labels.CONVERSATION, "turn": labels.TURN, "user": labels.USER, "tenant": labels.TENANT},
)
delegate = Tracer(Kind(word="delegate", name_key="spanjury.handoff.to"), {"handoff_from": HANDOFF_FROM})
llm = Tracer(
    Kind("chat", name_key="gen_ai.request.model", speaks=True, remote=True),
    _PROVIDER | {name: f"gen_ai.request.{name}" for name in _SAMPLING},
)
tool = Tracer(
    Kind(
        "execute_tool",
        name_key="gen_ai.tool.name",
        input_key="gen_ai.tool.call.arguments",
        output_key="gen_ai.tool.call.result",
        is_tool=True,
    ),
    {"call_id": "gen_ai.tool.call.id", "description": "gen_ai.tool.description"},
)
skill = Tracer(Kind(word="skill"), {"version": "gen_ai.skill.version"})
thinking = Tracer(Kind(word="thinking"))
retriever = Tracer(
    Kind(
        "retrieval",
        name_key="gen_ai.data_source.id",
        input_key="gen_ai.retrieval.query.text",
        output_key="gen_ai.retrieval.documents",
        remote=True,
    )
)
embedding = Tracer(Kind("embeddings", name_key="gen_ai.request.model", keeps_result=False, remote=True), _PROVIDER)
guardrail = Tracer(Kind(word="guardrail"))
chain = Tracer(Kind("invoke_workflow", name_key="gen_ai.workflow.name", speaks=True))
step = Tracer(Kind(word="span"))
