"""CPU time for each span of the SDK, against OpenTelemetry's own. Run `python -m benchmarks.sdk`."""

import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.sdk.trace import TracerProvider

import spanjury_sdk as spanjury

CALLS = 5_000
HISTORY = [{"role": "user", "content": "Where is my order? " * 18}] * 20


class _Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@spanjury.tool
def get_order(order_id: int) -> dict[str, object]:
    return {"id": order_id, "status": "shipped"}


@spanjury.llm("gpt-4o")
def ask(messages: list[dict[str, str]]) -> str:
    spanjury.set_usage(1_700, 20)
    return "It has shipped."


def measure(name: str, call: Callable[[], object]) -> None:
    rounds = []
    for _ in range(5):
        own, whole = time.thread_time(), time.process_time()
        for _ in range(CALLS):
            call()
        own = time.thread_time() - own
        assert spanjury.flush()
        rounds.append((own / CALLS * 1e6, (time.process_time() - whole) / CALLS * 1e6))
    own, whole = sorted(rounds)[len(rounds) // 2]
    print(f"{name:45} {own:5.0f} µs in the caller {whole:5.0f} µs with sending")


def main() -> None:
    plain = TracerProvider().get_tracer("plain")

    def bare() -> None:
        with plain.start_as_current_span("get_order"):
            pass

    measure("A bare OpenTelemetry span, not exported", bare)
    measure("A tool, without init", lambda: get_order(7))
    with HTTPServer(("127.0.0.1", 0), _Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        spanjury.init(url=f"http://127.0.0.1:{sink.server_port}", api_key="none", instrument=False)
        measure("A tool", lambda: get_order(7))
        measure("A model call with 20 messages (7 KB)", lambda: ask(HISTORY))
        sink.shutdown()


if __name__ == "__main__":
    main()
