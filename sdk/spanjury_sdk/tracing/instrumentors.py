"""Turns on the instrumentors of AI libraries that are installed, one for each library."""

from collections.abc import Collection
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

from spanjury_sdk.tracing.parents import AdoptingProvider
from spanjury_sdk.tracing.safety import log

# The name of each one's entry point, and the library's module. Those of web frameworks and databases are left alone.
LIBRARIES = {
    **{name: name for name in "openai anthropic llama_index crewai dspy haystack litellm smolagents agno".split()},
    **{name: name for name in "groq mistralai cohere ollama vertexai".split()},
    "langchain": "langchain_core",
    "openai_agents": "agents",
    "google_genai": "google.genai",
    "google_adk": "google.adk",
    "bedrock": "boto3",
}
# OpenInference would otherwise remove the library's other trace processors.
_OPTIONS = {"openai_agents": {"exclusive_processor": False}}


def turn_on(provider: Any, wanted: Collection[str] | None) -> None:
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group="opentelemetry_instrumentor"):
        found.setdefault(point.name.replace("-", "_"), []).append(point)
    for library in LIBRARIES if wanted is None else wanted:
        if library in found and _is_installed(LIBRARIES.get(library)):
            try:
                _instrument(library, found[library], provider)
            except Exception:  # noqa: BLE001
                log.warning("Spanjury could not instrument %s.", library, exc_info=True)
        elif wanted is not None:
            log.warning("Spanjury cannot instrument %s: it or its instrumentor is not installed.", library)


def _is_installed(module: str | None) -> bool:
    try:
        return module is None or find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _instrument(library: str, points: list[EntryPoint], provider: Any) -> None:
    points = sorted(points, key=lambda point: (not point.module.startswith("openinference."), point.module))
    classes = [point.load() for point in points]
    # Making a second instance would run the singleton's __init__ again, and reset its options.
    if not any(getattr(getattr(each, "_instance", None), "is_instrumented_by_opentelemetry", 0) for each in classes):
        provider = provider if library == "langchain" else AdoptingProvider(provider)
        classes[0]().instrument(tracer_provider=provider, **_OPTIONS.get(library, {}))
