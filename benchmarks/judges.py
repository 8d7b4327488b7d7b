"""Times the judge stage against a scripted model in another process, and ingestion beside a provider that hangs."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.pipeline import running, wait_for
from benchmarks.workload import generate
from tests.support.model_server import Hang, ModelServer

REPLY = json.dumps({"reason": "The answer follows from the tool's result.", "score": 0.9})
SPANS_PER_TRACE = 5


def post(server, path, body):
    headers = {"Content-Type": "application/json"}
    return server.http.post(f"/api/v1/{path}", json=body, headers=headers).raise_for_status().json()


def add_judge(server, url, concurrency, **rule):
    post(server, "providers", {"base_url": url, "model": "gpt-4o-mini", "concurrency": concurrency})
    post(server, "prices", {"id": "own", "model": "gpt-4o-mini", "input": 0.15, "output": 0.6})
    post(server, "evaluator-catalogue/quality/duplicate", {"daily_calls": 10**9, "daily_budget_usd": 1000} | rule)


@contextmanager
def model_that_takes(seconds):
    command = [sys.executable, "-m", "tests.support.model_server", "--delay", str(seconds), "--reply", REPLY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as model:
        try:
            yield model.stdout.readline().strip()
        finally:
            model.kill()


def judged(server):
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[1]) for line in lines if line.startswith('spanjury_judgements_total{status="ok"}'))


def throughput(arguments):
    workload = generate("chat", arguments.judgements * SPANS_PER_TRACE, seed=arguments.seed)
    count = workload.totals["traces"]
    with model_that_takes(1) as url, running() as server:
        add_judge(server, url, arguments.concurrency, sample_rate=1, advisory=False)
        began, (_, cpu_before) = time.monotonic(), server.usage()
        for request in workload.requests:
            server.send(request)
        wait_for(lambda: judged(server) >= count, 0.5)
        wait_for(lambda: server.has(workload.totals), 0.25)
        seconds, (memory, cpu) = time.monotonic() - began, server.usage()
        assert server.get("evaluators/quality/spending")["calls"] == count
        print(
            f"throughput: {count / seconds:,.0f} judgements/s from the first byte to the last verdict"
            f" ({count:,} chat traces), {(cpu - cpu_before) / count * 1000:.1f} ms CPU a trace, {memory:,} MB at most"
        )


def ingest(workload, *, with_judge):
    with ModelServer() as model, running() as server, ThreadPoolExecutor(4) as pool:
        if with_judge:
            add_judge(server, model.url, 16, sample_rate=0.01)
            model.script = lambda _: Hang()
        began = time.monotonic()
        list(pool.map(server.send, workload.requests))
        wait_for(lambda: server.has(workload.totals), 0.25)
        assert model.in_flight == 16 * with_judge
        return workload.totals["spans"] / (time.monotonic() - began)


def hanging(arguments):
    workload = generate("chat", arguments.spans, seed=arguments.seed)
    rates = {False: [], True: []}
    for with_judge in [False, True, True, False, False, True]:
        rates[with_judge].append(round(ingest(workload, with_judge=with_judge)))
    change = statistics.median(rates[True]) / statistics.median(rates[False]) - 1
    print(f"hanging: {rates[True]} chat spans/s with the judge and {rates[False]} without, {change:+.1%} by medians")


MEASURES = {"throughput": throughput, "hanging": hanging}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MEASURES, action="append")
    parser.add_argument("--judgements", type=int, default=20_000)
    parser.add_argument("--concurrency", type=int, default=600)
    parser.add_argument("--spans", type=int, default=150_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.only or MEASURES:
        MEASURES[name](arguments)
