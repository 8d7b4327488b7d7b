import time

import pytest

from spanjury_sdk.cases.checking import check
from spanjury_sdk.cases.runs import Error, ToolCall
from spanjury_sdk.replay.runner import CannotReplay, Options, Replayer, replay_all
from tests.sdk.replay.recordings import (
    ANSWER,
    CODE,
    ORDER,
    REFUNDED,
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
from tests.support.waiting import free_port


@pytest.fixture(scope="module")
def replayer(mark):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_DATABASE", "postgres://shop:s3cret-of-ours@db/shop")
        patch.setenv("SHOP_TOKEN", 'an "0dd" token')
        patch.setenv("SHOP_PASSWORD", "password")
        with Replayer("shop:answer", Options(directory=CODE, run_tools=("add",))) as replayer:
            yield replayer


@pytest.fixture
def replay(replayer, mark):
    yield lambda case: replayer.replay_all([case])[0]
    assert not mark.exists()


def test_a_run_is_served_and_observed_with_no_key(replay):
    case = refund_case(history=(user("Hello"), says("Good day.")))

    replayed = replay(case)

    assert (replayed.doubts, replayed.run.answer, check(case, replayed).status) == ((), ANSWER, "pass")
    assert replayed.run.steps[:2] == case.recording.steps[:2]
    assert replayed.run.model_calls[1].messages[-1].text == '{"refunded":12.5,"by_card":true}'


def test_clients_with_an_address_of_their_own_are_served(replay):
    nowhere = f"http://127.0.0.1:{free_port()}"
    greeting = asked(user("Hi"), reply=says("Good day to you, too."))

    replays = [replay(refund_case(f"{way} {nowhere}")) for way in ("via", "azure")]
    replays += [replay(case_of(greeting, text=text)) for text in (f"posted {nowhere}", "streamed")]

    assert [(each.run.answer, each.doubts) for each in replays] == [(ANSWER, ())] * 2 + [(greeting.reply.text, ())] * 2


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("TimeoutError", "too slow"),
        ("KeyError", "'k-1'"),
        ("__main__.GatewayDown", "pay answered 503"),
        ("GatewayDown", "pay answered 503"),
        ("requests.exceptions.ConnectionError", "reset"),
    ],
)
def test_a_recorded_error_is_raised_as_its_class_and_again_on_a_retry(replay, kind, message):
    call = ToolCall(name="refund", arguments=ORDER, error=Error(type=kind, message=message))

    run = replay(case_of(call, text="retried")).run

    assert run.answer.split(" | ") == [f"{kind.rpartition('.')[2]}: {message}"] * 2
    assert run.tool_calls == [call, call]


@pytest.mark.parametrize("kind", ["SystemExit", "os.system", "antigravity.Error"])
def test_a_recorded_name_that_is_no_loaded_exception_gets_a_stand_in(replay, kind):
    call = ToolCall(name="refund", arguments=ORDER, error=Error(type=kind, message="true"))

    assert replay(case_of(call, text="swallowed K-1")).run.answer == "All is well."


def test_a_recorded_time_out_of_the_model_is_raised_once_and_at_once(replay):
    failed = asked(system(), user(), error=Error(type="openai.APITimeoutError", message="Request timed out."))
    replay(refund_case())
    began = time.monotonic()

    run = replay(case_of(failed, asked(system(), user(), reply=says("Hello")))).run

    # The client's two waits would take over a second.
    assert time.monotonic() - began < 1
    assert (run.error.type, len(run.steps)) == ("APITimeoutError", 1)


def test_a_call_with_no_recording_is_undecided_though_the_code_hides_it(replay):
    case = refund_case("swallowed K-2")

    replayed = replay(case)

    assert (replayed.run.answer, check(case, replayed).status) == ("All is well.", "undecided")
    assert '-  "order_id": "K-1"\n+  "order_id": "K-2"' in replayed.doubts[0].difference


def test_a_tool_runs_only_if_the_options_name_it(replay):
    assert replay(case_of(text="summed")).run.answer == "3"
    assert replay(refund_case("threaded")).run.tool_calls[0].result == REFUNDED
    assert "`with` block" in replay(refund_case("block")).doubts[0].reason


@pytest.mark.parametrize(("tool", "counted"), [("refund", []), ("undecorated", ["No."])])
def test_what_the_model_is_told_counts_as_a_call_only_of_a_tool_that_is_not_served(replay, tool, counted):
    request = calls(tool, ORDER, call_id=None)
    steps = asked(user("it"), reply=request), asked(user("it"), request, result("No."), reply=says("Sorry."))

    run = replay(case_of(*steps, text="declined it")).run

    assert (run.answer, [call.result for call in run.tool_calls]) == ("Sorry.", counted)


def test_a_case_meets_neither_the_state_nor_the_threads_of_another(replayer):
    texts = ["remembered one", "slow", "remembered two"]

    first, second, third = replayer.replay_all([case_of(text=text) for text in texts])

    assert (first.run.answer, third.run.answer) == ("one", "two")
    assert (second.run.answer, second.run.steps, second.doubts) == ("Done", (), ())


def test_an_exit_and_a_crash_are_the_runs_error(replay):
    assert replay(case_of(text="exited")).run.error == Error(type="SystemExit", message="3")
    assert "signal" in replay(case_of(text="died")).run.error.message
    assert replay(refund_case()).run.answer == ANSWER


def test_only_finished_work_is_an_answer(replay):
    iterator, future, empty, opaque = (
        replay(case_of(text=f"deferred {way}")) for way in ("iterator", "future", "empty", "opaque")
    )

    assert (iterator.run.error.type, future.run.error.type) == ("ValueError", "ValueError")
    assert (empty.run.answer, opaque.run.answer, doubts(opaque)) == (None, None, ["not_run"])


def test_the_environments_secrets_are_masked(replay):
    error = replay(case_of(text="leaked")).run.error

    assert error.message == "No way into postgres://shop:[masked]@db/shop with [masked], or password"


def test_a_result_that_is_taken_for_an_object_decides_nothing_unless_production_did_so_too(replay):
    replayed = replay(case := refund_case("misread"))
    crashed = case.model_copy(update={"recording": case.recording.model_copy(update={"error": replayed.run.error})})

    assert check(case, replayed).status == "undecided"
    assert "return type" in replayed.doubts[0].reason
    assert replay(crashed).doubts == ()


def test_a_python_that_the_code_starts_has_its_tools_served(replay):
    script = "import spanjury_sdk; print(spanjury_sdk.tool('refund')(lambda order_id: 'It ran.')('K-1'))"

    assert replay(refund_case(f"spawned {script}")).run.answer == str(REFUNDED)


def test_the_tools_of_anthropics_runner_are_served_with_the_error_that_it_told_of(replay):
    steps = [
        asked(user("looped"), reply=calls("refund", ORDER)),
        ToolCall(name="refund", arguments=ORDER, error=Error(type="tool_error")),
        asked(result("Declined('by the bank', 402)"), reply=says("Sorry.")),
        ToolCall(name="refund", arguments={"order_id": "K-2"}, result="Done."),
    ]

    replayed = replay(case_of(*steps, text="looped"))

    assert (replayed.run.answer, replayed.doubts) == ("Sorry. Done. Done.", ())


SLEEPER = "import os, time\ndef answer(text):\n    time.sleep(float(text))\n    return str(os.getpid())\n"
POOLED = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
def answer(text):
    return pool.submit(str.upper, text).result()
"""


def test_a_case_that_hangs_is_undecided_and_the_others_go_on(tmp_path):
    (tmp_path / "app.py").write_text(SLEEPER)
    cases = [case_of(text=text, id=text) for text in ("60", "0")]

    replays = replay_all(cases, "app:answer", Options(directory=tmp_path, timeout=1, concurrency=2, repeats=2))

    assert [(each.case_id, doubts(each)) for each in replays] == [("60", ["not_run"])] * 2 + [("0", [])] * 2
    assert check(cases[0], replays[0]).status == "undecided"
    assert len({each.trace_id for each in replays}) == 4


def test_code_that_starts_threads_at_import_is_imported_for_each_case(tmp_path):
    (tmp_path / "app.py").write_text(POOLED)

    replays = replay_all([case_of(text="a"), case_of(text="b")], "app:answer", Options(directory=tmp_path, timeout=20))

    assert [each.run.answer for each in replays] == ["A", "B"]


@pytest.mark.parametrize(
    ("target", "told"),
    [
        ("absent.py:answer", "no module absent.py to import. Leave out"),
        ("json:absent", "has no absent"),
        ("json:dump", "must take the input"),
    ],
)
def test_a_wrong_entry_point_is_refused(target, told):
    with pytest.raises(CannotReplay, match=told):
        replay_all([case_of()], target)


def test_code_that_cannot_be_imported_leaves_every_case_undecided(tmp_path):
    (tmp_path / "app.py").write_text("import absent")

    replays = replay_all([case_of(), case_of()], "app:answer", Options(directory=tmp_path))

    assert [doubts(each) for each in replays] == [["not_run"]] * 2
    assert "No module named 'absent'" in replays[1].doubts[0].reason
