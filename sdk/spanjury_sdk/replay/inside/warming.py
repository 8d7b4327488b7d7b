"""Libraries load much of themselves on first use. The worker does that once, or else every fork would."""

import importlib
import json
import sys
from contextlib import suppress
from typing import IO

from spanjury_sdk.replay.inside.errors import is_library


class Warmth:
    def __init__(self) -> None:
        self._known = set(sys.modules)

    def note(self, notes: IO[bytes]) -> None:
        """In a fork, after its case. The code's own modules are left out, since they may hold its state."""
        new = [name for name in list(sys.modules) if name not in self._known]
        notes.write(json.dumps([name for name in new if is_library(name) or name.startswith("spanjury_sdk.")]).encode())
        notes.flush()

    def learn(self, notes: IO[bytes]) -> None:
        notes.seek(0)
        for name in json.loads(notes.read() or "[]"):
            self._known.add(name)
            # A module that will not load here is left for the forks, which meet its error themselves.
            with suppress(Exception):
                importlib.import_module(name)
