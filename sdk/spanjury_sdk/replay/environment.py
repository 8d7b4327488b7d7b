"""The variables that point the code's clients and exporters at the endpoint."""

import os

from spanjury_sdk.replay.endpoint import PROVIDERS
from spanjury_sdk.replay.options import Options
from spanjury_sdk.replay.protocol import CONFINED_VARIABLE, TRACED_VARIABLE, URL_VARIABLE

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "OPENROUTER_API_KEY")
_NO_KEY = "spanjury-replay"
_VENDORS_TRACING = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def base_urls(url: str) -> dict[str, str]:
    urls = {variable: f"{url}/{provider}" for provider, (variable, _) in PROVIDERS.items()}
    return urls | {"OPENAI_API_BASE": urls["OPENAI_BASE_URL"]}


def environment(url: str, options: Options, confined: bool) -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_EXPORTER_OTLP")}
    if options.model == "recorded":
        found |= {name: _NO_KEY for name in _KEYS if not found.get(name)}
    direct = ",".join(filter(None, [found.get("no_proxy") or found.get("NO_PROXY"), "127.0.0.1"]))
    resource = [found.get("OTEL_RESOURCE_ATTRIBUTES"), "deployment.environment.name=ci"]
    return found | {
        **dict.fromkeys(_VENDORS_TRACING, "false"),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
        URL_VARIABLE: url,
        CONFINED_VARIABLE: "1" * confined,
        TRACED_VARIABLE: "1" * bool(options.server),
        "SPANJURY_ENV": "ci",
        "SPANJURY_URL": url if options.server else "",
        "SPANJURY_API_KEY": _NO_KEY if options.server else "",
        "SPANJURY_RELEASE": options.commit or "",
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_RESOURCE_ATTRIBUTES": ",".join(filter(None, resource)),
        "TRACEPARENT": "",
    }
