"""Times `spanjury up` on a fresh directory, from the first byte sent to the last verdict readable.

SPANJURY_* settings are passed on, so SPANJURY_KAFKA times it on Kafka.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.workload import Traffic, generate, request

KEY = "sj_benchmark"
DEFAULT_SPANS = {"lean": 1_000_000, "chat": 200_000}


class Server:
    def __init__(self, process, port, grpc_port, home, settings):
        self.process, self.grpc_port, self.home, self.settings = process, grpc_port, home, settings
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/x-protobuf"}
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60, trust_env=False)

    def send(self, body, headers=None, signal="traces"):
        def post():
            response = self.http.post(f"/v1/{signal}", content=body, headers=headers)
            return response.status_code != 503 and response.raise_for_status()

        wait_for(post, 1)

    def get(self, path):
        return self.http.get(f"/api/v1/{path}").json()

    def has(self, totals):
        stats = self.get("stats")
        return totals.items() <= (stats | stats["verdicts"]).items()

    def usage(self):
        """Peak memory in MB and CPU seconds so far, with those of the similarity process. Linux only."""
        peak = ticks = 0
        for about in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):
                fields = (about / "stat").read_text().rpartition(")")[2].split()
                if str(self.process.pid) in (about.name, fields[1]):
                    peak += int((about / "status").read_text().split("VmHWM:")[1].split()[0])
                    ticks += sum(map(int, fields[11:13]))
        return peak // 1024, ticks / os.sysconf("SC_CLK_TCK")


def wait_for(condition, every, seconds=600):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(every)
    raise TimeoutError(f"Still waiting after {seconds} s.")


@contextmanager
def running(settings=None):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, grpc_port = one.getsockname()[1], other.getsockname()[1]
    settings = (settings or {}) | {"SPANJURY_API_KEY": KEY, "SPANJURY_TOPIC_PREFIX": f"benchmark{time.time_ns()}"}
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "spanjury", "up", "--data-dir", home, "--port", str(port)]
        command += ["--grpc-port", str(grpc_port)]
        with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as process:
            try:
                server = Server(process, port, grpc_port, Path(home), settings)
                wait_for(lambda: server.http.get("/healthz").is_success, 0.05, 60)
                yield server
            finally:
                process.kill()


def throughput(profile, arguments):
    workload = generate(profile, arguments.spans or DEFAULT_SPANS[profile], seed=arguments.seed, batch=arguments.batch)
    spans, size = workload.totals["spans"], sum(map(len, workload.requests))
    with running() as server, ThreadPoolExecutor(arguments.connections) as pool:
        began, (_, cpu_before) = time.monotonic(), server.usage()
        list(pool.map(server.send, workload.requests))
        wait_for(lambda: server.has(workload.totals), 0.25)
        seconds, (memory, cpu) = time.monotonic() - began, server.usage()
        print(
            f"{profile}: {spans / seconds:,.0f} spans/s, {len(workload.requests) / seconds:,.0f} requests/s"
            f" ({spans:,} spans of {size // spans:,} B), {(cpu - cpu_before) / spans * 1e6:.0f} µs CPU a span,"
            f" {memory:,} MB at most"
        )
        reads(server)


def reads(server):
    trace = server.get("traces?limit=1")["items"][0]
    paths = {
        "trace": f"traces/{trace['trace_id']}",
        "conversation": f"conversations/{trace['conversation_id']}",
        "failed traces": "traces?verdict=fail",
        "a user's conversations": f"conversations?user={trace['user_id']}",
        "stats": "stats",
    }
    print(f"  then, in ms: {read_times(server, {name: f'/api/v1/{path}' for name, path in paths.items()})}")
    pages = ["/", "/traces", "/traces?q=zzz", "/traces?sort=cost", "/conversations", "/clusters", "/users", "/agents"]
    pages += ["/evaluators", f"/agents/{trace['agent']}", f"/traces/{trace['trace_id']}"]
    print(f"  pages, in ms: {read_times(server, {page[:20]: page for page in pages})}")


def read_times(server, paths):
    def median(path):
        return statistics.median(timed(lambda: server.http.get(path).raise_for_status()) for _ in range(9))

    return ", ".join(f"{name} {median(path) * 1000:.0f}" for name, path in paths.items())


def timed(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began


def latency(_, arguments):
    def grade(spans):
        server.send(request(spans))
        wait_for(lambda: server.get(f"traces/{spans[0].trace_id.hex()}").get("state") == "complete", 0.02)

    traffic = Traffic(arguments.seed, chat=True)
    with running() as server:
        seconds = [timed(grade, list(traffic.conversation(time.time_ns(), turns=1))) for _ in range(21)]
    print(f"latency: {statistics.median(seconds):.2f} s from root span to verdict, {max(seconds):.2f} s at worst")


MEASURES = {"lean": throughput, "chat": throughput, "latency": latency}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MEASURES, action="append")
    parser.add_argument("--spans", type=int)
    parser.add_argument("--batch", type=int, default=512, help="spans in a request")
    parser.add_argument("--connections", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.only or MEASURES:
        MEASURES[name](name, arguments)
