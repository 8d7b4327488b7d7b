"""Real stacks' captures, and inputs of the kinds that are often misread."""

import pytest

from spanjury_core.masking.requests import masked
from spanjury_core.otlp.exports import Export, Signal
from spanjury_core.otlp.requests import split
from spanjury_core.reading.details import detailed
from spanjury_schemas.entities import Privacy
from tests.support.fixtures import FIXTURES, FOLDERS, expectations, requests_in
from tests.support.grading import graded, normalized

STACKS = [folder for folder in FOLDERS if folder.parent.name == "stacks"]
DEFAULTS = Privacy()


def bodies(folder, privacy=DEFAULTS):
    for file in requests_in(folder):
        signal = Signal.LOGS if file.parent.name == "logs" else Signal.TRACES
        body, _ = Export(file.read_bytes(), signal, file.suffix == ".json").as_spans()
        yield from (masked(piece.body, privacy) for piece in split(body, len).pieces)


def turns(folder, privacy=DEFAULTS):
    traces = {trace["trace_id"]: trace for trace in graded(*bodies(folder, privacy)).to_dicts()}
    return [traces[trace_id] for trace_id in expectations(folder)]


def named(folders):
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


@named(FOLDERS)
def test_it_reads_as_expected(folder):
    for trace, expected in zip(turns(folder), expectations(folder).values(), strict=True):
        assert {name: trace[name] for name in expected} == expected


@named(STACKS)
def test_only_the_failure_that_happened_is_reported_and_nothing_is_waited_for(folder):
    for trace in turns(folder):
        assert "tool_consistency" not in [failure["evaluator"] for failure in trace["failures"]]
        assert trace["looks_whole"]
        assert trace["cost_usd"] or not trace["input_tokens"]


# In these two, the second turn really has other tools or another model.
@named([folder for folder in STACKS if folder.name not in ("structured-output", "tracely-sdk")])
def test_an_agent_keeps_its_version_from_turn_to_turn(folder):
    first, second, _ = turns(folder)

    assert first["agent_version"] == second["agent_version"] is not None


@named(STACKS)
def test_a_model_call_shows_its_messages(folder):
    spans = detailed(normalized(*bodies(folder)).sort("started_at"))

    said = {
        (message["role"], part.get("content"))
        for span in spans
        if span["kind"] == "GENERATION"
        for message in span["input_messages"] + span["output_messages"]
        for part in message["parts"]
    }

    turn = next(iter(expectations(folder).values()))
    assert ("user", turn["user_text"]) in said
    assert "structured" in folder.name or ("assistant", turn["answer_text"]) in said


@named(STACKS)
def test_dropping_content_leaves_the_numbers_and_none_of_the_text(folder):
    privacy = Privacy(drop_content=True)

    for trace, expected in zip(turns(folder, privacy), expectations(folder).values(), strict=True):
        assert (trace["input_tokens"], trace["verdict"]) == (expected.get("input_tokens", 0), expected["verdict"])
        assert not trace["content_captured"]
    stored, turn = b"".join(bodies(folder, privacy)), next(iter(expectations(folder).values()))
    assert [turn[name].encode() in stored for name in ("user_text", "answer_text")] == [False, False]


@pytest.mark.parametrize(
    ("stack", "agent", "handoff"),
    [
        ("tracely-sdk", "support-agent", ("support-agent", "billing-agent")),
        ("openinference-openai-agents", "support_agent", ("support_agent", "billing_agent")),
    ],
)
def test_handoffs_are_edges_and_no_tools(stack, agent, handoff):
    trace = turns(FIXTURES / "stacks" / stack)[1]

    assert (trace["agent"], [tuple(edge.values()) for edge in trace["handoffs"]]) == (agent, [handoff])


@named(
    [FIXTURES / "stacks" / name for name in ("langfuse-langchain", "vercel-ai-6", "openllmetry-openai", "pydantic-ai")]
)
def test_a_streamed_answer_has_a_time_to_first_token(folder):
    streamed = turns(folder)[2]

    assert 0 < streamed["first_token_ms"] < streamed["duration_ms"]


@named(STACKS)
def test_a_tools_error_is_the_only_fault_and_its_results_report_none(folder):
    for trace in turns(folder):
        assert [(fault["check"], fault["step"]) for fault in trace["faults"]] == [
            ("tool_success", tool) for tool in trace["failed_tools"]
        ]
        assert not [failure for failure in trace["failures"] if failure["advisory"]]


# In these two, no tool's span has content.
@named([folder for folder in STACKS if folder.name not in ("otel-genai-openai-logs", "structured-output-langchain")])
def test_a_tools_arguments_and_result_are_read(folder):
    tools = normalized(*bodies(folder)).filter(kind="TOOL", failed=False)

    assert tools["arguments_hash"].count() == tools["result_captured"].sum() == len(tools) > 0
