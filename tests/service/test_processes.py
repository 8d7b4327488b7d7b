"""Starting, stopping and crashing, alone and as separate processes."""

import json
import re
import socket
from contextlib import ExitStack
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaConsumer
from google.rpc.status_pb2 import Status
from prometheus_client.parser import text_string_to_metric_families

from tests.support import kafka
from tests.support.processes import Process, run_cli, tally
from tests.support.spans import finished, request
from tests.support.waiting import eventually


def metric(process, name):
    families = text_string_to_metric_families(process.client().get(f"{process.url}/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {sample.labels.get("stage"): sample.value for sample in samples}


def some_runs(count):
    return [finished(conversation=f"chat-{number % 7}", failing=number % 5 == 0) for number in range(count)]


def test_what_was_acknowledged_survives_a_kill(tmp_path, log_settings):
    runs = some_runs(100)
    with Process.up(tmp_path, **log_settings) as server:
        server.client().send_runs(*runs[:50])
        server.client().send_spans(*(span for run in runs[50:] for span in run.spans[:2]))
        server.kill()
        server.start()

        server.client().send_spans(*(run.spans[2] for run in runs[50:]))

        server.client().until("stats", spans=300, conversations=7, verdicts=tally(passed=80, failed=20))
        assert server.stop() == 0
        assert "Traceback" not in server.output()


def test_the_first_start_shows_a_key_once_and_a_lost_key_can_be_replaced(tmp_path):
    def shown(server):
        return re.findall(r"SPANJURY_API_KEY=(\w+)", server.output())

    with Process.up(tmp_path, api_key=None) as server:
        [key] = shown(server)
        second = run_cli("up", "--data-dir", tmp_path / "data", "--port", 0, "--grpc-port", 0)
        assert (second.returncode, "Another Spanjury process" in second.stderr) == (1, True)
    with Process.up(tmp_path, api_key=None) as server:
        assert (shown(server), server.client(key).json("project")["id"]) == ([], "default")
    with Process.up(tmp_path, "--new-admin-key", api_key=None) as server:
        assert len(server.client(*shown(server)).json("keys")["items"]) == 2
    assert not any(key.encode() in file.read_bytes() for file in (tmp_path / "data").glob("log*"))


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["gateway", "--port", 0], {}, "Set SPANJURY_KAFKA"),
        (["worker", "asemble"], {}, "no stage asemble"),
        (["up"], {"orphan_timeout": "soon"}, "SPANJURY_ORPHAN_TIMEOUT"),
        (["tail", "--url", "nowhere"], {"api_key": "key"}, "Cannot reach nowhere"),
    ],
)
def test_a_mistake_at_the_command_line_gets_one_plain_line(arguments, settings, cause):
    result = run_cli(*arguments, **settings)

    assert (result.returncode, cause in result.stderr, result.stderr.count("\n")) == (1, True, 1), result.stderr


@pytest.mark.parametrize(("option", "other"), [("--port", "--grpc-port"), ("--grpc-port", "--port")])
def test_a_port_in_use_is_named_and_does_not_cost_the_first_key(tmp_path, option, other):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("up", "--data-dir", tmp_path / "data", option, taken.getsockname()[1], other, 0)

    assert (result.returncode, f"Choose another {option}" in result.stderr) == (1, True)
    with Process.up(tmp_path, api_key=None) as server:
        assert "SPANJURY_API_KEY=sj_" in server.output()


def test_a_stuck_stage_shows_in_health_and_a_long_backlog_brings_503(tmp_path, log_settings, clickhouse):
    settings = {"clickhouse": clickhouse.url, "stuck_after": 2, "max_backlog": 100, **log_settings}
    with Process.up(tmp_path, **settings) as server:
        client = server.client()
        clickhouse.kill()

        client.send_runs(*some_runs(10))

        eventually(lambda: server.health().json()["stages"]["assemble"]["stuck"])
        assert server.health().status_code == client.get("stats").status_code == 503
        assert metric(server, "spanjury_stage_lag_records")["assemble"] > 0
        refusal = client.export(request(*finished().spans))
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "2")
        assert "SPANJURY_MAX_BACKLOG" in Status.FromString(refusal.content).message

        clickhouse.start()

        client.until("stats", verdicts=tally(passed=8, failed=2))
        eventually(lambda: server.health().status_code == 200)


def test_while_kafka_is_down_the_gateway_answers_503_and_then_all_recovers(tmp_path, broker):
    own = kafka.Broker(tmp_path)
    own.start()
    before, during = some_runs(10), finished()
    with ExitStack() as stack:
        stack.callback(own.stop)
        server = stack.enter_context(Process.up(tmp_path, kafka=own.address))
        client = server.client()
        client.send_runs(*before)
        own.stop()

        refusal = client.export(request(*during.spans))
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "2")
        eventually(lambda: server.health().status_code == 503)

        own.start()

        eventually(lambda: client.export(request(*during.spans)).status_code == 200)
        client.until("stats", spans=33, verdicts=tally(passed=9, failed=2))


async def test_separate_processes_share_the_work_and_take_over_from_a_killed_worker(tmp_path, broker, clickhouse):
    roles = [("gateway", "--grpc-port", 0), ("api",), ("worker",), ("worker",)]
    prefix, runs = uuid4().hex, some_runs(200)
    settings = {"kafka": broker.address, "topic_prefix": prefix, "clickhouse": clickhouse.url, "orphan_timeout": 300}
    with ExitStack() as stack:
        processes = [Process(tmp_path, *role, **settings).launch() for role in roles]
        for process in processes:
            stack.push(process)
        for process in processes:
            process.wait_until_ready()
        gateway, api, *workers = processes

        def both_hold_open_traces():
            gateway.client().send_spans(*(span for run in runs for span in run.spans[:2]))
            counts = [metric(worker, "spanjury_open_traces")[None] for worker in workers]
            return min(counts) > 0 and sum(counts) == len(runs)

        eventually(both_hold_open_traces)
        workers[0].kill()
        gateway.client().send_spans(*(run.spans[2] for run in runs))

        api.client().until("stats", spans=600, conversations=7, verdicts=tally(passed=160, failed=40))
        eventually(lambda: [each["count"] for each in api.client().items("clusters")] == [40])
        (cluster,) = api.client().items("clusters")
        assert api.client().patch(f"clusters/{cluster['id']}", json={"status": "ignored"}).json()["status"] == "ignored"
        job = api.client().post("clusters/analyze").json()
        api.client().until(f"jobs/{job['id']}", state="done", done=40)
        api.client().until("conversations/chat-0", turn_count=29, failed_turns=6)
        assert gateway.client().get("stats").status_code == api.client().export(b"").status_code == 404
        async with AIOKafkaConsumer(
            f"{prefix}.clusters", bootstrap_servers=broker.address, auto_offset_reset="earliest"
        ) as consumer:
            assert (await consumer.getone()).key.decode() == cluster["id"]
        public = {run.id for run in runs}
        async with AIOKafkaConsumer(
            f"{prefix}.verdicts", bootstrap_servers=broker.address, auto_offset_reset="earliest"
        ) as consumer:
            while public:
                message = await consumer.getone()
                assert message.key.decode() == json.loads(message.value)["subject"]
                public.discard(message.key.decode())


def test_tables_are_refused_with_another_log_than_their_own(tmp_path):
    with Process.up(tmp_path) as server:
        server.stop()
    (tmp_path / "data/log.sqlite").unlink()

    result = run_cli("up", "--data-dir", tmp_path / "data", "--port", 0, "--grpc-port", 0)

    assert (result.returncode, "filled from another log" in result.stderr) == (1, True), result.stderr
