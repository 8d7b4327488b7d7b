"""Grades runs on the bench, and reads what became of them."""

import time

from spanjury_infra.clickhouse import tables
from spanjury_schemas.judges import Judge
from spanjury_schemas.providers import Model
from tests.support.spans import MS, answered

MODEL = Model(id="default", provider="scripted", name="scripted", max_tokens=100)


def judge(**fields):
    return Judge(**{"id": "right", "rubric": "Is the answer right?", "advisory": False} | fields)


async def grade(bench, *runs):
    await bench.send(*(span for run in runs for span in run.spans))
    await bench.settle(1)
    return runs


async def scores(bench, evaluator="right"):
    rows = (await bench.rows(tables.SCORES)).filter(evaluator=evaluator)
    return rows.rows_by_key("subject_id", named=True, unique=True)


async def verdicts(bench, table=tables.TRACES):
    rows = await bench.rows(table)
    return dict((rows.filter(purpose="agent") if "purpose" in rows else rows).select(table.subject, "verdict").rows())


async def history(bench, subject_id):
    events = (await bench.decisions()).filter(subject_id=subject_id).unique("sequence", maintain_order=True)
    assert events["sequence"].is_sorted()
    assert events["previous_verdict"].to_list() == [None, *events["verdict"][:-1]]
    return events["verdict"].to_list()


def turns(conversation, *answers):
    began = time.time_ns() - 600_000 * MS
    return [
        answered(each, f"Question {number}?", began=began + number * 1000 * MS, conversation=conversation)
        for number, each in enumerate(answers)
    ]
