"""What a process prints once it is ready."""

from rich.console import Console
from rich.markup import escape

from spanjury.runtime import Roles


def print_banner(url: str, roles: Roles, made_key: str | None) -> None:
    lines = [f"[bold]Spanjury is ready[/] at {escape(url)}"]
    if made_key:
        lines += ["", "Your admin key is shown only this once:", f"  export SPANJURY_API_KEY={made_key}"]
    if roles.gateway:
        lines += [
            "",
            "Point your agent's OpenTelemetry exporter here:",
            f"  export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={escape(url)}/v1/traces",
            "  export OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf",
            '  export OTEL_EXPORTER_OTLP_TRACES_HEADERS="Authorization=Bearer%20$SPANJURY_API_KEY"',
        ]
    if roles.api:
        lines += ["", "Watch verdicts as they land:", f"  spanjury tail --url {escape(url)}"]
    Console(soft_wrap=True, highlight=False).print("\n".join(lines), end="\n\n")
