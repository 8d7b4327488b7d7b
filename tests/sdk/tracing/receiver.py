"""Takes what the SDK exports, and reads it with the server's own code."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import spanjury_sdk as sj
from spanjury_core.reading.details import detailed
from tests.support.grading import graded, normalized


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.bodies, self.headers = f"http://127.0.0.1:{self.server_port}", [], []
        self.answering = threading.Event()
        self.answering.set()

    def spans(self):
        assert sj.flush()
        return {span["name"]: span for span in detailed(normalized(*self.bodies))}

    def trace(self):
        assert sj.flush()
        (trace,) = graded(*self.bodies).to_dicts()
        return trace


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.answering.wait()
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
