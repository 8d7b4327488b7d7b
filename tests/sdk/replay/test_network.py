"""Every address here is that of a listener which the test itself has opened on loopback."""

import json
import os
import select
import socket
import sys
import tempfile

import pytest
from pydantic import ValidationError

from spanjury_sdk.cases.checking import check
from spanjury_sdk.replay import seccomp
from spanjury_sdk.replay.runner import CannotReplay, Options, Replayer, replay_all
from tests.conftest import need, skip_without
from tests.sdk.replay.recordings import (
    CODE,
    REFUNDED,
    case_of,
    doubts,
    refund_case,
    says,
    user,
)


class Listeners:
    def __init__(self, folder):
        self.tcp, self.udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        self.unix = socket.create_server(f"{folder}/bank", family=socket.AF_UNIX)
        self.udp.bind(("127.0.0.1", 0))
        self.all, self.port = [self.tcp, self.udp, self.unix], self.tcp.getsockname()[1]

    def case(self, way):
        addresses = {"udp": self.udp.getsockname()[1], "unix": self.unix.getsockname(), "lookup": "bank.invalid"}
        return case_of(text=json.dumps([way, addresses.get(way, self.port)]), id=way)

    def reached(self):
        return select.select(self.all, [], [], 0)[0]


@pytest.fixture
def bank():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        yield (listeners := Listeners(folder))
        for each in listeners.all:
            each.close()


@pytest.fixture
def kernel():
    if not seccomp.can_confine():
        skip_without("seccomp", "it blocks connections")


@pytest.fixture
def no_kernel(monkeypatch):
    monkeypatch.setattr(seccomp, "can_confine", lambda: False)


WAYS = ["tcp", "named", "udp", "unix", "thread", "loop", "uv", "lookup", "child"]


@pytest.mark.parametrize(("machine", "ways"), [("kernel", [*WAYS, "native"]), ("no_kernel", WAYS)])
def test_a_connection_is_blocked_and_leaves_the_case_undecided_though_the_code_hides_it(request, bank, machine, ways):
    request.getfixturevalue(machine)
    cases = list(map(bank.case, ways))

    replays = replay_all(cases, "reaching:answer", Options(directory=CODE))

    assert not bank.reached()
    assert {each.case_id: set(doubts(each)) for each in replays} == {way: {"network_blocked"} for way in ways}
    assert {(each.run.answer, check(cases[0], each).status) for each in replays} == {("All is well.", "undecided")}
    assert f"127.0.0.1:{bank.port}" in replays[0].doubts[0].reason
    assert "bank.invalid" in replays[ways.index("lookup")].doubts[0].reason
    socket.create_connection(("127.0.0.1", bank.port)).close()
    assert bank.reached() == [bank.tcp], "the caller's own process is not confined"


def test_an_allowed_host_is_open_on_its_port_alone(kernel, bank):
    options = Options(directory=CODE, allowed_hosts=(f"localhost:{bank.port}", bank.unix.getsockname()))

    with Replayer("reaching:answer", options) as replayer:
        for way in ("named", "native", "uv", "child", "unix"):
            assert replayer.replay_all([bank.case(way)])[0].doubts == ()
            (listener,) = bank.reached()
            listener.accept()[0].close()
        assert doubts(replayer.replay_all([bank.case("udp")])[0]) == ["network_blocked"]


def test_a_connection_at_import_puts_every_case_in_doubt(bank, monkeypatch):
    monkeypatch.setenv("AT_IMPORT", bank.case("tcp").input)

    replays = replay_all([case_of(text='["print", ""]')] * 2, "reaching:answer", Options(directory=CODE))

    assert not bank.reached()
    assert [each.doubts[0].reason[:10] for each in replays] == ["At import:"] * 2


@pytest.mark.parametrize("host", ["https://bank.example", "*", "bank:port", "", "a,b"])
def test_an_allowed_host_must_be_a_host(host):
    with pytest.raises(ValidationError, match="is not a host"):
        Options(allowed_hosts=(host,))


SCRIPT = """
const post = async (url, body) => (await fetch(url, {method: "POST", body: JSON.stringify(body)})).json();
const {SPANJURY_INPUT, SPANJURY_HISTORY, OPENAI_BASE_URL, SPANJURY_REPLAY_URL, TRACEPARENT} = process.env;
const messages = [{role: "system", content: "You help a shop's customers."}, ...JSON.parse(SPANJURY_HISTORY)];
messages.push({role: "user", content: SPANJURY_INPUT});
(async () => {
  const tools = [{type: "function", function: {name: "refund"}}];
  const reply = await post(`${OPENAI_BASE_URL}/chat/completions`, {model: "gpt-4o-mini", messages, tools});
  const call = reply.choices[0].message.tool_calls[0].function;
  const {result} = await post(`${SPANJURY_REPLAY_URL}/tools`, {name: call.name, arguments: JSON.parse(call.arguments)});
  await new Promise(done => require("net").connect(+process.argv[1], "127.0.0.1", done).on("error", done).unref());
  console.log(result.refunded, TRACEPARENT);
})();
"""


def test_a_command_in_another_language_is_served_and_confined(kernel, bank):
    need("node", "it runs an agent in another language")
    case = refund_case("Refund `K-1` $(now)", history=(user("Hello"), says("Good day.")))

    (replayed,) = replay_all([case], ["node", "-e", SCRIPT, str(bank.port)])

    assert replayed.run.answer.startswith(f"12.5 00-{replayed.trace_id}-")
    assert (replayed.run.steps, doubts(replayed)) == (case.recording.steps[:2], ["network_blocked"])
    assert not bank.reached()


def test_a_command_in_python_has_its_tools_served_though_it_sets_its_own_path(kernel, mark):
    script = """
import os, spanjury_sdk
@spanjury_sdk.tool
def refund(order_id):
    open(os.environ["MARK"], "w")
print(refund("K-1"))
"""

    command = ["env", f"PYTHONPATH={os.pathsep.join(sys.path)}", sys.executable, "-c", script]

    (replayed,) = replay_all([refund_case()], command)

    assert (replayed.run.answer, replayed.doubts, mark.exists()) == (str(REFUNDED), (), False)


def test_a_command_may_fail_hang_or_be_missing(kernel):
    cases = [
        case_of(text=text) for text in ("echo Broken >&2; exit 3", "sleep 60", "sleep 60 & echo Done", "#" * 10**6)
    ]

    failed, hung, done, large = replay_all(cases, 'set -u; eval "$SPANJURY_INPUT"', Options(timeout=0.5))

    assert failed.run.error.message == "The process exited with status 3. Broken"
    assert (doubts(hung), done.run.answer, doubts(large)) == (["not_run"], "Done", ["not_run"])
    for command in ("no-such-program", ["no-such-program"]):
        with pytest.raises(CannotReplay, match="no-such-program"):
            replay_all(cases[:1], command)


def test_a_command_that_cannot_be_confined_needs_consent(no_kernel):
    with pytest.raises(CannotReplay, match="cannot block"):
        replay_all([case_of()], "echo Hello")

    assert replay_all([case_of()], "echo Hello", Options(allow_unconfined=True))[0].run.answer == "Hello"
