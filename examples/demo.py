"""`make demo`: starts Spanjury, sends it the example agent's traffic, and says where to look."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from story import Story
from support_agent import serve_customers


def kept_key(home):
    home.mkdir(mode=0o700, exist_ok=True)
    if not (file := home / "key").exists():
        file.write_text(f"sj_{secrets.token_hex(24)}")
    return file.read_text()


def start(home, key, port):
    """The server, and the lines that it prints once it is ready."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("SPANJURY_")}
    command = [sys.executable, "-m", "spanjury", "up", "--data-dir", home / "data", "--port", str(port)]
    command += ["--grpc-port", "4317" if port == 4318 else "0"]
    server = subprocess.Popen(command, env=settings | {"SPANJURY_API_KEY": key}, stdout=subprocess.PIPE, text=True)
    banner = []
    for line in server.stdout:
        banner.append(line)
        if "spanjury tail" in line:
            return server, banner
    sys.exit("Spanjury did not start. To use another port: make demo PORT=4319")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.2)
    sys.exit("Spanjury did not answer as expected within a minute.")


def closed_traces(api):
    stats = api.get("stats").json()
    return stats["traces"] - stats["verdicts"]["pending"]


def report(api):
    stats = api.get("stats").json()
    verdicts = stats["verdicts"]
    print(f"\n{stats['traces']} runs in {stats['conversations']} conversations: ", end="")
    print(f"{verdicts['pass']} passed and {verdicts['fail']} failed, for these reasons:\n")
    wait_until(lambda: sum(each["count"] for each in clusters(api)) >= verdicts["fail"])
    for cluster in clusters(api):
        print(f"  {cluster['count']:3} x {cluster['title']}")
    return clusters(api)[0]["id"]


def clusters(api):
    return api.get("clusters", params={"sort": "count"}).json()["items"]


def close_the_loop(api, url, key):
    print("\nA second agent, examples/refund_agent.py, goes through docs/tutorial.md...", flush=True)
    with TemporaryDirectory() as folder:
        story = Story(api, url, key, Path(folder))
        story.serve_customers()
        case = story.promote(story.cluster())
        print(f"  Its cluster is now a case: {case['title']}", flush=True)
        for commit, edit in (("bug", story.revert), ("fix", story.mend), ("relapse", story.revert)):
            edit()
            if (gated := story.gate(commit, "--branch", "main")).returncode > 1:
                sys.exit(gated.stdout)
            (gate,) = api.get("gates", params={"limit": 1}).json()["items"]
            print(f"  Replayed on {commit + ':':9}{gate['status']}  {gate['url']}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=4318)
    parser.add_argument("--home", type=Path, default=Path(".demo"))
    arguments = parser.parse_args()
    key, url = kept_key(arguments.home), f"http://127.0.0.1:{arguments.port}"
    headers = {"Authorization": f"Bearer {key}"}
    api = httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server, banner = start(arguments.home, key, arguments.port)
    try:
        print(banner[0] + "Customers are talking to the agent in examples/support_agent.py...", flush=True)
        wait_until(lambda: api.get("stats").is_success)
        before = closed_traces(api)
        runs = serve_customers(OTLPSpanExporter(f"{url}/v1/traces", headers=headers))
        print("Grading. A run that seems to lack a span gets 10 s for it to arrive...", flush=True)
        wait_until(lambda: closed_traces(api) >= before + runs)
        largest = report(api)
        close_the_loop(api, url, key)
        print(f"\nLook around with the link below, or from another terminal:\n  export SPANJURY_API_KEY={key}")
        print(f"  source {Path(sys.executable).with_name('activate')}")
        print(f"  spanjury clusters show {largest} --url {url}")
        for path in ("traces?verdict=fail&limit=3", "stats"):
            print(f'  curl -H "Authorization: Bearer $SPANJURY_API_KEY" "{url}/api/v1/{path}"')
        print("".join(banner[1:]) + "\nSpanjury keeps running. Press Ctrl-C to stop it.", flush=True)
        server.wait()
    except KeyboardInterrupt:
        print()
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
