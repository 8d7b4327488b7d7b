import json

from spanjury_core.judging.asking import Tools
from spanjury_core.judging.evaluate import evaluate
from spanjury_core.judging.plans import Plan
from spanjury_core.judging.subjects import Step, Subject, Turn, read_turns
from spanjury_schemas.judges import Judge
from spanjury_schemas.providers import Reply
from spanjury_schemas.words import SpanKind
from tests.support.grading import graded, normalized
from tests.support.spans import request


def tool(name="get_order", arguments='{"id": 7}', result="shipped on Monday", **fields):
    return Step(SpanKind.TOOL, name, arguments, result, **{"span_id": name} | fields)


TURN = Turn("Where is order 7?", "It shipped on Monday.", (tool(),), instructions="Be brief.")


def judge(rubric="Is it right?", **fields):
    return Judge(**{"id": "judge", "rubric": rubric} | fields)


def says(reason="Fine.", **grade):
    return json.dumps({"reason": reason, **grade})


class Model:
    """Gives its replies in turn, and the last one from then on. An exception among them is raised."""

    def __init__(self, *replies):
        self.replies, self.prompts = replies or [says(score=1)], []

    async def __call__(self, model, prompt):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(prompt)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, Reply) else Reply(reply)


async def outcome_of(evaluator, *turns, model=None, members=(), run_code=None, **context):
    subject = Subject(turns or (TURN,), **context)
    return await evaluate(Plan.of(evaluator, members, ()), subject, Tools(model or Model(), run_code))


async def prompts_of(evaluator, *turns, **context):
    await outcome_of(evaluator, *turns, model=(model := Model()), **context)
    return model.prompts


def turns_in(*bodies):
    return read_turns(graded(*bodies), normalized(*bodies))


def turn_of(run):
    return turns_in(request(*run.spans))[run.id]
