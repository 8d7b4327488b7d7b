"""Replays cases."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import LifoQueue
from typing import TYPE_CHECKING, Self

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.results import Replay
from spanjury_sdk.replay.commands import Command
from spanjury_sdk.replay.endpoint import Endpoint
from spanjury_sdk.replay.entry_points import EntryPoint
from spanjury_sdk.replay.options import CannotReplay, Options
from spanjury_sdk.replay.playback import Playback
from spanjury_sdk.replay.protocol import ENTRY_POINT

if TYPE_CHECKING:
    from spanjury_sdk.replay.traces import Traces

__all__ = ["CannotReplay", "Options", "Replayer", "Target", "replay_all"]

Target = str | Sequence[str]
"""`module:function`, a shell command, or a program and its arguments."""


def replay_all(
    cases: Iterable[Case], target: Target, options: Options | None = None, each: Callable[[Replay], None] | None = None
) -> list[Replay]:
    """In the order of the cases, with a case's repeats together. `each` hears of them as they are done.

    The server, if there is one, has their traces on return. Raises `CannotReplay`.
    """
    with Replayer(target, options) as replayer:
        return replayer.replay_all(cases, each)


class Replayer:
    """Keeps the code imported from one call to the next."""

    def __init__(self, target: Target, options: Options | None = None) -> None:
        self.options = options = options or Options()
        _check(target, options)
        self._traces: Traces | None = None
        self._codes: list[EntryPoint | Command] = []
        # The one that was used last has the code imported already.
        self._idle: LifoQueue[tuple[Endpoint, EntryPoint | Command]] = LifoQueue()
        with ExitStack() as opened:
            for _ in range(options.concurrency):
                opened.callback((endpoint := Endpoint(options)).close)
                code: EntryPoint | Command
                if isinstance(target, str) and ENTRY_POINT.fullmatch(target):
                    code = EntryPoint(target, endpoint, options)
                else:
                    code = Command(target, endpoint, options)
                opened.callback(code.close)
                self._codes.append(code)
                self._idle.put((endpoint, code))
            if options.server:
                from spanjury_sdk.replay import traces

                self._traces = traces.Traces(options)
                opened.callback(self._traces.close)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def replay_all(self, cases: Iterable[Case], each: Callable[[Replay], None] | None = None) -> list[Replay]:
        replays = []
        with ThreadPoolExecutor(self.options.concurrency) as threads:
            try:
                for replay in threads.map(self._replay, [case for case in cases for _ in range(self.options.repeats)]):
                    replays.append(replay)
                    if each:
                        each(replay)
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                for code in self._codes:
                    code.stop()
                raise
        if self._traces:
            self._traces.flush()
        return replays

    def _replay(self, case: Case) -> Replay:
        playback = Playback(case, self.options)
        endpoint, code = self._idle.get()
        try:
            endpoint.turn_to(playback)
            code.play(playback)
        finally:
            endpoint.turn_to(None)
            self._idle.put((endpoint, code))
        if self._traces:
            self._traces.add(playback)
        return playback.replay()


def _check(target: Target, options: Options) -> None:
    if os.name != "posix":
        raise CannotReplay("Replay needs Linux or macOS.")
    if not "".join(target).strip():
        raise CannotReplay("Name the code to replay: an entry point such as `app:answer`, or a command.")
    if options.directory and not options.directory.is_dir():
        raise CannotReplay(f"{options.directory} is not a directory.")
