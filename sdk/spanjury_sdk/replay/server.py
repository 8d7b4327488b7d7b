"""A small HTTP server on loopback, which knows for which playback each connection was made."""

import gzip
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Generic, TypeVar

from spanjury_sdk.replay.answers import Answer, Request, failure

T = TypeVar("T")
_LARGEST_BODY = 64 * 2**20


class Server(Generic[T]):
    def __init__(self, answer: Callable[[T, Request], Answer]) -> None:
        self.current: T | None = None
        self._answer, self._lock = answer, threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._closing, self._closed = socket.socketpair()
        threading.Thread(target=self._listen, name="spanjury-endpoint", daemon=True).start()

    def turn_to(self, current: T | None) -> None:
        with self._lock:
            self._accept_waiting()
            self.current = current

    def close(self) -> None:
        self._closing.close()

    def _listen(self) -> None:
        waiting = select.poll()
        with self._listener, self._closed:
            for each in (self._listener, self._closed):
                waiting.register(each, select.POLLIN)
            while self._closed.fileno() not in dict(waiting.poll()):
                with self._lock:
                    self._accept_waiting()

    def _accept_waiting(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(connection, self.current), daemon=True).start()

    def _serve(self, connection: socket.socket, current: T | None) -> None:
        with connection, suppress(ConnectionError):
            if current is not None:
                connection.setblocking(True)
                _Exchange(connection, lambda request: self._answer(current, request))


class _Exchange(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def __init__(self, connection: socket.socket, answer: Callable[[Request], Answer]) -> None:
        self._answer = answer
        no_server: Any = None
        super().__init__(connection, ("", 0), no_server)

    def do_POST(self) -> None:
        headers = {key.lower(): value for key, value in self.headers.items()}
        try:
            request = Request(self.command, self.path, headers, self._body())
        except (ValueError, EOFError, gzip.BadGzipFile) as error:
            answer = failure(400, f"The request could not be read: {error}")
        else:
            answer = self._answer(request)
        self.send_response_only(answer.status)
        # A connection that was kept would be shared by every fork.
        for key, value in {**answer.headers, "content-length": len(answer.body), "connection": "close"}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815

    def _body(self) -> bytes:
        body = bytearray()
        if self.headers.get("transfer-encoding", "").lower() == "chunked":
            while size := int(self.rfile.readline(100).partition(b";")[0], 16):
                body += self._read(size, len(body))
                self.rfile.readline(2)
            self.rfile.readline(2)
        else:
            body += self._read(int(self.headers.get("content-length", 0)), 0)
        return gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else bytes(body)

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= _LARGEST_BODY - so_far:
            raise ValueError(f"its body is over {_LARGEST_BODY // 2**20} MiB")
        return self.rfile.read(size)

    def log_message(self, *_: object) -> None:
        pass
