import json

import pytest

from spanjury_sdk.cases.runs import Error, ToolCall
from spanjury_sdk.replay.runner import Options, Replayer
from tests.sdk.replay.recordings import (
    ANSWER,
    CODE,
    QUESTION,
    REFUNDED,
    TIMEOUT,
    asked,
    calls,
    case_of,
    doubts,
    refund_case,
    result,
    says,
    system,
    user,
)


def replaying(target, mark):
    with Replayer(target, Options(directory=CODE)) as replayer:

        def replay(case, doubted=()):
            (replayed,) = replayer.replay_all([case])
            assert (doubts(replayed), mark.exists()) == (list(doubted), False)
            return replayed.run

        yield replay


class TestLangGraph:
    @pytest.fixture(scope="class")
    @staticmethod
    def replay(mark):
        yield from replaying("graph:answer", mark)

    @pytest.mark.parametrize("way", ["async", "subclass", "responses"])
    def test_a_native_tool_is_served_and_never_runs(self, replay, way):
        run = replay(case := refund_case(way))

        assert (run.answer, run.tool_calls) == (ANSWER, case.recording.tool_calls)

    def test_callbacks_hear_the_recorded_result(self, replay):
        assert json.loads(replay(refund_case("sync")).answer) == [json.dumps(REFUNDED)]

    def test_its_own_error_handling_decides_what_becomes_of_a_recorded_error(self, replay):
        assert replay(refund_case("unhandled", TIMEOUT)).error == TIMEOUT
        assert replay(refund_case("handled", TIMEOUT, told="Try later.")).answer == ANSWER
        assert replay(refund_case("subclass", Error(message="No such order"), told="No such order")).answer == ANSWER

    def test_a_tools_function_is_served_too(self, replay):
        run = replay(case_of(*[ToolCall(name="refund", result=REFUNDED)] * 2, text="direct"))

        assert json.loads(run.answer) == REFUNDED

    def test_a_handoff_is_rebuilt_from_its_recording(self, replay):
        request, moved = calls("transfer", {}), result("Moved")
        # As OpenInference records them.
        messages = [
            {"type": "human", "data": {"content": "handoff", "id": "of-the-recorded-run"}},
            {"type": "ai", "data": {"content": "", "tool_calls": [{"name": "transfer", "args": {}, "id": "call_1"}]}},
            {"type": "tool", "data": {"content": "Moved", "tool_call_id": "call_1"}},
        ]
        command = {"graph": "__parent__", "update": {"messages": messages}, "resume": None, "goto": "billing"}
        steps = [
            asked(system(), user("handoff"), reply=request, tools=("transfer",)),
            ToolCall(name="transfer", result=command),
            asked(system(), user("handoff"), request, moved, reply=says("Billing here."), tools=("refund",)),
        ]

        run = replay(case_of(*steps, text="handoff"))

        assert (run.answer, run.model_calls[1].messages) == ("Billing here.", steps[2].messages)
        lost = case_of(steps[0], ToolCall(name="transfer", result="Moved"), text="handoff")
        assert "cannot be rebuilt" in replay(lost, doubted=["no_recording"]).error.message


class TestAgentsSdk:
    @pytest.fixture(scope="class")
    @staticmethod
    def replay(mark):
        yield from replaying("team:answer", mark)

    @pytest.mark.parametrize("way", ["plain", "streamed", "by hand"])
    def test_a_native_tool_is_served_and_never_runs(self, replay, way):
        run = replay(case := refund_case(way))

        assert (run.answer, run.tool_calls) == (ANSWER, case.recording.tool_calls)

    def test_its_own_error_handling_decides_what_becomes_of_a_recorded_error(self, replay):
        assert replay(refund_case("handled", TIMEOUT, told="TimeoutError")).answer == ANSWER
        assert replay(refund_case("unhandled", TIMEOUT)).error.type == "UserError"

    def test_arguments_are_still_validated(self, replay):
        request, told = calls("refund", {"order": 1}), result("ModelBehaviorError")
        prompt = (system(), user("handled"))

        run = replay(
            case_of(asked(*prompt, reply=request), asked(*prompt, request, told, reply=says("Sorry")), text="handled")
        )

        assert (run.answer, run.tool_calls) == ("Sorry", [])

    def test_a_handoff_reaches_the_next_agent(self, replay):
        request = calls("transfer_to_support", {})
        first = asked(system("Route."), user("handoff"), reply=request)
        second = asked(
            system(), user("handoff"), request, result({"assistant": "support"}), reply=says("Support here.")
        )

        assert replay(case_of(first, second, text="handoff")).answer == "Support here."

    def test_an_agent_that_is_a_tool_runs_with_its_own_tools_served(self, replay):
        prompt, request = (system("Route."), user("nested")), calls("ask", {"input": QUESTION}, "call_0")
        last = asked(*prompt, request, result(ANSWER), reply=says("Done."))

        run = replay(case_of(asked(*prompt, reply=request), *refund_case().recording.steps, last, text="nested"))

        assert [(call.name, call.result) for call in run.tool_calls] == [("ask", ANSWER), ("refund", REFUNDED)]
        assert run.answer == "Done."
