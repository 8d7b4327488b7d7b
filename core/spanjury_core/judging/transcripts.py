"""Turns and steps as the messages of a transcript."""

from collections.abc import Iterator, Sequence

from spanjury_core.judging.turns import Agent, Message, Role, Step, ToolRequest, Turn
from spanjury_schemas.words import SpanKind

NOT_CAPTURED = "(not captured)"

# The other kinds mostly wrap these, and repeat what they hold.
_TELLING = {
    *(SpanKind.GENERATION, SpanKind.TOOL, SpanKind.RETRIEVER, SpanKind.THINKING),
    *(SpanKind.DELEGATE, SpanKind.SKILL, SpanKind.GUARDRAIL),
}


def is_telling(step: Step) -> bool:
    return step.kind in _TELLING


def called(request: ToolRequest) -> str:
    return f"{request.name} {request.arguments}" if request.arguments else request.name


def of_step(step: Step) -> list[Message]:
    said: list[tuple[Role, str | None]]
    if step.kind == SpanKind.GENERATION:
        said = [(Role.PROMPT, step.input), (Role.THINKING, step.thinking), (Role.MODEL, step.output)]
        said += [(Role.TOOL_REQUEST, called(each)) for each in step.requests]
    elif step.kind == SpanKind.TOOL:
        result = step.output or (None if step.error else NOT_CAPTURED)
        said = [(Role.TOOL_CALL, f"{step.name} {step.input or NOT_CAPTURED}"), (Role.TOOL_RESULT, result)]
    else:
        said = [(Role.STEP, f"{step.kind.lower()} {step.name} {step.input or ''}"), (Role.STEP_RESULT, step.output)]
    return [Message(role, text) for role, text in (*said, (Role.ERROR, step.error)) if text]


def of_work(turn: Turn, until: int | None = None) -> list[Message]:
    """What happened between the request and the answer, or before a step, with nothing said twice."""
    steps = [step for step in turn.steps[:until] if step.kind in _TELLING]
    ran = {step.name for step in steps if step.kind == SpanKind.TOOL}
    asked, said = {turn.request, *(each.text for each in turn.earlier)}, []
    for step in steps:
        if step.kind != SpanKind.GENERATION:
            said += of_step(step)
            continue
        texts = [
            (Role.PROMPT, step.input not in asked and step.input),
            (Role.THINKING, step.thinking),
            (Role.MODEL, (until is not None or step.output != turn.answer) and step.output),
            *((Role.TOOL_REQUEST, called(each)) for each in step.requests if each.name not in ran),
            (Role.ERROR, step.error),
        ]
        said += [Message(role, text) for role, text in texts if text]
        asked.add(step.input)
    return said


def of_dialogue(turn: Turn) -> list[Message]:
    """The request, and how the run ended."""
    if not turn.captured:
        return [Message(Role.NOTE, "This turn's content was not captured.")]
    said = ((Role.USER, turn.request), (Role.ASSISTANT, turn.answer), (Role.ERROR, turn.error))
    return [Message(role, text) for role, text in said if text]


def of_turn(turn: Turn, until: int | None = None) -> list[Message]:
    dialogue, asks = of_dialogue(turn), bool(turn.request)
    return dialogue[:asks] + of_work(turn, until) + (dialogue[asks:] if until is None else [])


def of_agents(turns: Sequence[Turn]) -> str:
    agents = {agent.name: agent for turn in turns for agent in turn.agents}
    return "\n".join(line for agent in agents.values() for line in _described(agent))


def _described(agent: Agent) -> Iterator[str]:
    yield f"Agent {agent.name}: {agent.description or ''}".rstrip(": ")
    for name, description in agent.tools.items():
        yield f"  Tool {name}: {description}".rstrip(": ")
