"""Runs a Python function on each case, in a worker that imports it once and forks for every case."""

import json
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import Any

from spanjury_sdk.cases.bundle import Case, Source
from spanjury_sdk.cases.results import Doubt
from spanjury_sdk.cases.runs import Run
from spanjury_sdk.replay import seccomp
from spanjury_sdk.replay.endpoint import Endpoint, history_of
from spanjury_sdk.replay.environment import base_urls, environment
from spanjury_sdk.replay.options import CannotReplay, Options
from spanjury_sdk.replay.playback import Outcome, Playback
from spanjury_sdk.replay.processes import death, kill, killed_after, start, timed_out

_NO_CASE = Case(id="", title="", agent="", source=Source(trace_id=""), input="", recording=Run())
_WORKER = "import sys; sys.path[:] = sys.argv[3:]; from spanjury_sdk.replay.inside.worker import main; main()"
_STANDARD_ERROR = 2


class _Worker:
    """Talks in lines of JSON. `inside/worker.py` is the other side."""

    def __init__(self, target: str, endpoint: Endpoint, options: Options) -> None:
        variables = environment(endpoint.url, options, seccomp.can_confine())
        # A live call must go where the code itself would send it, which a `.env` file may yet say.
        if options.model == "recorded":
            variables |= base_urls(endpoint.url)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            paths = [str(Path(each).absolute()) for each in (options.directory or "", *sys.path)]
            command = [sys.executable, "-c", _WORKER, target, str(theirs.fileno()), *paths]
            # What the code prints must not end up in a report.
            streams = {"stdout": _STANDARD_ERROR, "pass_fds": [theirs.fileno()]}
            self.process: Popen[bytes] = start(command, variables, endpoint, options, **streams)
            self._lines = ours.makefile("rwb")
        self.case_group = self.process.pid

    def tell(self, message: object) -> None:
        with suppress(ConnectionError):
            self._lines.write(json.dumps(message).encode() + b"\n")
            self._lines.flush()

    def hear(self) -> dict[str, Any]:
        """Empty once the worker has ended."""
        with suppress(ConnectionError):
            return dict(json.loads(self._lines.readline() or "{}"))
        return {}

    def kill(self) -> None:
        kill(self.case_group)
        kill(self.process.pid)

    def end(self) -> int:
        self.kill()
        with suppress(ConnectionError):
            self._lines.close()
        return self.process.wait()


class EntryPoint:
    def __init__(self, target: str, endpoint: Endpoint, options: Options) -> None:
        self._target, self._endpoint, self._options = target, endpoint, options
        self._worker: _Worker | None = None
        self._import_doubts: list[Doubt] = []
        self._cannot_import = False

    def play(self, playback: Playback) -> None:
        try:
            if not (self._worker or self._cannot_import):
                self._import()
                self._endpoint.turn_to(playback)
            for doubt in self._import_doubts:
                playback.doubt(doubt)
            if self._worker:
                self._run(self._worker, playback)
        except BaseException:
            self._end_worker()
            raise

    def stop(self) -> None:
        if worker := self._worker:
            worker.kill()

    def close(self) -> None:
        self._end_worker()

    def _import(self) -> None:
        self._endpoint.turn_to(importing := Playback(_NO_CASE, self._options))
        self._worker = worker = _Worker(self._target, self._endpoint, self._options)
        with killed_after(self._options.import_timeout, worker.process.pid) as expired:
            said = worker.hear()
        if "unusable" in said:
            raise CannotReplay(said["unusable"])
        if "ready" not in said:
            self._cannot_import, status = True, self._end_worker()
            reason = f"{self._target} could not be loaded. {said.get('crashed') or death(status).message}"
            late = timed_out("The import", self._options.import_timeout)
            importing.doubt(late if expired.is_set() else Doubt(kind="not_run", reason=reason))
        self._import_doubts = [
            doubt.model_copy(update={"reason": f"At import: {doubt.reason}"}) for doubt in importing.doubts
        ]

    def _run(self, worker: _Worker, playback: Playback) -> None:
        case, options = playback.case, self._options
        job = {"input": case.input, "history": history_of(case), "traceparent": playback.traceparent}
        playback.began_ns = time.time_ns()
        worker.tell(job | {"fork": options.fork, "timeout": options.timeout})
        with killed_after(options.import_timeout, worker.process.pid):
            begun = worker.hear()
        if not begun:
            self._end_worker()
            playback.doubt(Doubt(kind="not_run", reason="The worker ended before it began the case."))
            return
        worker.case_group = begun["group"]
        with killed_after(options.timeout, worker.case_group) as expired:
            ended = worker.hear()
        is_spent = not ended or worker.case_group == worker.process.pid
        status = self._end_worker() if is_spent else ended["status"]
        worker.case_group = worker.process.pid
        if playback.outcome is None and expired.is_set():
            playback.doubt(timed_out("The case", options.timeout))
        elif playback.outcome is None:
            playback.outcome = Outcome(error=death(status))

    def _end_worker(self) -> int:
        worker, self._worker = self._worker, None
        return worker.end() if worker else 0
