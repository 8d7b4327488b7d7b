"""Times each convention and transport on the same traffic, in bytes a second before compression."""

import argparse
import asyncio
import gzip
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pyarrow as pa
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from benchmarks.dialects import DIALECTS, translate
from benchmarks.pipeline import KEY, running, wait_for
from benchmarks.workload import as_json, generate

TRANSPORTS = ("gzip", "zstd", "json", "grpc", "import", "kafka")
LARGEST = 32 * 2**20


def each(send, items):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, items))


def prepared(name, requests):
    """The bytes that the input stands for, and what sends it to a server."""
    if name in DIALECTS:
        parts = [part for body in requests for part in translate(body, name)]
        size = sum(len(body) for _, body in parts)
        return size, lambda server: each(lambda part: server.send(part[1], signal=part[0]), parts)
    if name == "json":
        texts, headers = [as_json(body).encode() for body in requests], {"Content-Type": "application/json"}
        return sum(map(len, texts)), lambda server: each(lambda text: server.send(text, headers), texts)
    size = sum(map(len, requests))
    if name in ("gzip", "zstd"):
        bodies = [
            gzip.compress(body, 1) if name == "gzip" else pa.compress(body, name, asbytes=True) for body in requests
        ]
        return size, lambda server: each(lambda body: server.send(body, {"Content-Encoding": name}), bodies)
    return size, lambda server: {"grpc": by_grpc, "import": by_import, "kafka": by_kafka}[name](server, requests)


def by_grpc(server, requests):
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        each(lambda body: export(body, metadata=[("authorization", f"Bearer {KEY}")]), requests)


def by_import(server, requests):
    with (file := server.home / "traces.pb").open("wb") as framed:
        framed.writelines(part for body in requests for part in (len(body).to_bytes(4), body))
    command = [sys.executable, "-m", "spanjury", "import", file, "--key", KEY, "--url", str(server.http.base_url)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def by_kafka(server, requests):
    async def produce():
        topic, brokers = server.settings["SPANJURY_INPUT_TRACES_TOPIC"], os.environ["SPANJURY_INPUT_KAFKA"]
        async with AIOKafkaProducer(bootstrap_servers=brokers, max_request_size=LARGEST) as producer:
            for body in requests:
                await producer.send_and_wait(topic, body)

    asyncio.run(produce())


async def input_topic():
    """The settings that have a server read a new topic."""
    admin, name = AIOKafkaAdminClient(bootstrap_servers=os.environ["SPANJURY_INPUT_KAFKA"]), f"input{time.time_ns()}"
    await admin.start()
    await admin.create_topics([NewTopic(name, 1, 1, topic_configs={"max.message.bytes": str(LARGEST)})])
    await admin.close()
    return {"SPANJURY_INPUT_TRACES_TOPIC": name, "SPANJURY_INPUT_KEY": KEY}


def rate(name, workload):
    size, send = prepared(name, workload.requests)
    with running(asyncio.run(input_topic()) if name == "kafka" else {}) as server:
        began = time.monotonic()
        send(server)
        wait_for(lambda: server.has(workload.totals), 0.25, 120)
        return size / (time.monotonic() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="`kafka` needs SPANJURY_INPUT_KAFKA.")
    parser.add_argument("--only", choices=[*DIALECTS, *TRANSPORTS], action="append")
    parser.add_argument("--profile", choices=["chat", "lean"], default="chat")
    parser.add_argument("--spans", type=int, default=40_000)
    arguments = parser.parse_args()
    workload = generate(arguments.profile, arguments.spans)
    names = [name for name in (*DIALECTS, *TRANSPORTS) if name != "kafka" or "SPANJURY_INPUT_KAFKA" in os.environ]
    rates = {}
    for name in dict.fromkeys(["genai", *(arguments.only or names)]):
        rates[name] = rate(name, workload)
        print(f"{name:18} {rates[name] / 1e6:5.1f} MB/s  {rates[name] / rates['genai']:.2f}", flush=True)
