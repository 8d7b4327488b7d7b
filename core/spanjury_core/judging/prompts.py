"""A judge's prompt. It depends on content alone, because replies are cached by it."""

import re
from dataclasses import replace

from spanjury_core.judging import transcripts
from spanjury_core.judging.excerpts import DATA_RULE, Content, fenced, fitted
from spanjury_core.judging.replies import reply_form, reply_schema
from spanjury_core.judging.turns import Focus
from spanjury_core.judging.variables import COUNTS, FROM_HISTORY, before, value_of
from spanjury_schemas.judges import VARIABLE, Judge, variables_in
from spanjury_schemas.providers import Prompt
from spanjury_schemas.words import Level

_ROLE = "You grade the recorded work of an AI agent by a rubric."
_CUTS = "A marker such as [… cut …] stands for text that was left out of this prompt. It is no fault of the agent."
_TASKS = {
    Level.CONVERSATION: "Grade the conversation as a whole.",
    Level.AGENT_RUN: "Grade what the agent did and answered for the request. Earlier messages are only context.",
}
_STEP_TASK = "Grade only the step in step_to_grade, by what was known before it. The rest is context."


def reads_history(judge: Judge) -> bool:
    if judge.level == Level.CONVERSATION:
        return True
    used = {name for name, _ in variables_in(judge.rubric)}
    return bool(used & FROM_HISTORY) if used else judge.mode == "sequential"


def prompt_of(judge: Judge, focus: Focus) -> Prompt | None:
    """None if each of the rubric's variables is empty."""
    # The subject may have a history for another evaluator's sake.
    if focus.subject.history and not reads_history(judge):
        focus = replace(focus, subject=replace(focus.subject, history=""))
    used = variables_in(judge.rubric)
    given = {
        title: value
        for title, name in (("reference_answer", "REFERENCE"), ("your_previous_result", "METRIC_PREVIOUS_RESULT"))
        if (name, "") not in used and (value := value_of(name, "", judge, focus))
    }
    if used:
        values = {f"{name}.{part}".rstrip("."): value_of(name, part, judge, focus) for name, part in used}
        if not any(value for name, value in values.items() if name not in COUNTS):
            return None
        texts = fitted(values | given, judge.context_chars)
        rules, user = [], [_filled(judge.rubric, texts), *(fenced(title, texts[title]) for title in given)]
    else:
        shown = {title: value for title, value in _context(judge, focus).items() if value}
        texts = fitted(shown | given, judge.context_chars)
        rules = [f"The rubric:\n{_filled(judge.rubric, texts)}"]
        user = [*(fenced(title, text) for title, text in texts.items()), _TASKS.get(judge.level, _STEP_TASK)]
    if "reference_answer" in given:
        rules.append("The reference answer is known to be right. Compare substance, and not wording.")
    system = [_ROLE, *rules, f"{DATA_RULE} {_CUTS}", reply_form(judge)]
    return Prompt("\n\n".join(system), "\n\n".join(user), reply_schema(judge))


def _filled(rubric: str, texts: dict[str, str]) -> str:
    """In one pass, so that a variable's name in a trace stays as it is."""

    def value(match: re.Match[str]) -> str:
        name = match[0][1:]
        if match["escaped"]:
            return name
        return texts[name] if name in COUNTS else fenced(name, texts[name]) if texts[name] else "(none)"

    return VARIABLE.sub(value, rubric)


def _context(judge: Judge, focus: Focus) -> dict[str, Content | None]:
    setup: dict[str, Content | None] = {
        "agent_instructions": value_of("INSTRUCTIONS", "", judge, focus),
        "agents_and_tools": value_of("LIST_AGENT", "", judge, focus),
    }
    if judge.level == Level.CONVERSATION:
        return setup | {"conversation": value_of("HISTORY", "", judge, focus)}
    turn = focus.turn
    setup |= {"earlier_messages": before(focus), "request": turn.request}
    if focus.step:
        return setup | {
            "earlier_steps": transcripts.of_work(turn, focus.place),
            "step_to_grade": transcripts.of_step(focus.step),
        }
    answer = turn.answer or "(The run gave no answer.)"
    return setup | {"steps": transcripts.of_work(turn), "answer": answer, "error_that_ended_the_run": turn.error}
