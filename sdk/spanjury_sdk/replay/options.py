"""How to replay."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from spanjury_sdk.cases.runs import Value
from spanjury_sdk.replay.network import checked_host


class CannotReplay(Exception):
    """The target or the machine is at fault, and not any one case."""


class Options(Value):
    model: Literal["recorded", "live", "mixed"] = "recorded"
    """`mixed` asks the live model only where the recording lacks that very prompt."""
    accept_prompt_changes: bool = False
    repeats: int = Field(1, ge=1, le=1000)
    concurrency: int = Field(1, ge=1, le=64)
    """Each of these imports the code once."""
    timeout: float = Field(60, gt=0, le=86_400)
    """Seconds for one case."""
    import_timeout: float = Field(120, gt=0, le=86_400)
    allowed_hosts: tuple[Annotated[str, AfterValidator(checked_host)], ...] = ()
    """Each is `host`, `host:port` or the path of a Unix socket."""
    run_tools: tuple[str, ...] = ()
    """Tools whose bodies do run, such as one that only asks another agent."""
    allow_unconfined: bool = False
    """Runs a command even where the kernel cannot block its connections."""
    fork: bool = True
    """False imports the code anew for each case."""
    directory: Path | None = None
    """Where the code runs."""
    server: str | None = None
    """The address of the Spanjury that is to get the traces."""
    key: str | None = Field(None, repr=False)
    commit: str | None = None
    """The release that the traces name."""
