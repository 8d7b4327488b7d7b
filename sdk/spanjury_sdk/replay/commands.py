"""Runs a command, in any language, once for each case."""

import json
import os
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import IO

from spanjury_sdk.cases.results import Doubt
from spanjury_sdk.replay import seccomp
from spanjury_sdk.replay.endpoint import Endpoint, history_of
from spanjury_sdk.replay.environment import base_urls, environment
from spanjury_sdk.replay.options import CannotReplay, Options
from spanjury_sdk.replay.playback import Outcome, Playback
from spanjury_sdk.replay.processes import death, kill, killed_after, start, timed_out
from spanjury_sdk.replay.protocol import python_path

_LARGEST_VARIABLE, _LONGEST_ANSWER, _LAST_WORDS = 100_000, 2**20, 1000
_SHELL_FOUND_NO_PROGRAM = (126, 127)


class Command:
    def __init__(self, command: str | Sequence[str], endpoint: Endpoint, options: Options) -> None:
        if not seccomp.can_confine() and not options.allow_unconfined:
            raise CannotReplay(
                "This machine cannot block a command's connections, which takes seccomp on Linux 5.8 or later. "
                "Use a Python entry point, or allow unconfined commands if the command can do no harm."
            )
        self._command = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        self._endpoint, self._options, self._group = endpoint, options, 0
        self._variables = environment(endpoint.url, options, seccomp.can_confine()) | base_urls(endpoint.url)
        self._variables["PYTHONPATH"] = python_path()
        self._variables["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

    def play(self, playback: Playback) -> None:
        given = {"SPANJURY_INPUT": playback.case.input, "SPANJURY_HISTORY": json.dumps(history_of(playback.case))}
        variables = self._variables | {name: text for name, text in given.items() if _fits_a_variable(text)}
        variables["TRACEPARENT"] = playback.traceparent
        # Files, since a pipe stays open for as long as anything that the command left running.
        with TemporaryFile() as output, TemporaryFile() as errors:
            try:
                process = start(self._command, variables, self._endpoint, self._options, stdout=output, stderr=errors)
            except (OSError, ValueError) as error:
                raise CannotReplay(f"The command could not be started: {error}") from error
            self._group = process.pid
            try:
                with killed_after(self._options.timeout, process.pid) as expired:
                    status = process.wait()
            finally:
                self.stop()
            if expired.is_set():
                playback.doubt(timed_out("The case", self._options.timeout))
            elif status in _SHELL_FOUND_NO_PROGRAM:
                raise CannotReplay(f"The command could not be started: {_tail(errors, _LAST_WORDS)}")
            elif status:
                playback.outcome = Outcome(error=death(status, _tail(errors, _LAST_WORDS)))
                if left_out := sorted(given.keys() - variables.keys()):
                    reason = f"{left_out[0]} cannot hold this case. Read it from $SPANJURY_REPLAY_URL/case."
                    playback.doubt(Doubt(kind="not_run", reason=reason))
            else:
                playback.outcome = Outcome(answer=_tail(output, _LONGEST_ANSWER) or None)

    def stop(self) -> None:
        if group := self._group:
            self._group = 0
            kill(group)

    close = stop


def _fits_a_variable(text: str) -> bool:
    return "\0" not in text and len(text.encode(errors="replace")) <= _LARGEST_VARIABLE


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read(size).decode(errors="replace").strip()
