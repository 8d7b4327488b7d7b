import itertools
import os
import random
import socket
import time

# Below the ports that the system hands to clients, so that none is taken while a server restarts.
# Each of the processes that share the tests has its own.
_WORKER, _WORKERS = (
    int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]),
    int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)),
)
_OWN = range(10_000 + _WORKER, 32_000, _WORKERS)
_PORTS = itertools.cycle(random.sample(_OWN, len(_OWN)))


def free_port():
    return next(port for port in _PORTS if not is_listening(port))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check, seconds=60):
    """Call `check` until it raises no AssertionError and returns something other than False."""
    deadline, pause_s = time.monotonic() + seconds, 0.05
    while True:
        try:
            result = check()
            assert result is not False, f"{check} stayed false"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        # Each look costs the server CPU, which the tests share.
        time.sleep(pause_s := min(pause_s * 1.6, 0.5))
