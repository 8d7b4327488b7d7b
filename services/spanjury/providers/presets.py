from dataclasses import dataclass

from spanjury_schemas.providers import ProviderKind


@dataclass(frozen=True)
class Preset:
    name: str
    base_url: str | None
    """A preset that has one is a hosted service, which needs a key."""
    about: str


PRESETS = {
    ProviderKind.OPENAI: Preset("OpenAI", "https://api.openai.com/v1", "GPT models, with a key of your own."),
    ProviderKind.ANTHROPIC: Preset(
        "Anthropic", "https://api.anthropic.com/v1", "Claude models, with a key of your own."
    ),
    ProviderKind.OPENROUTER: Preset(
        "OpenRouter", "https://openrouter.ai/api/v1", "Many vendors' models, each named as vendor/model."
    ),
    ProviderKind.COMPATIBLE: Preset(
        "OpenAI-compatible URL", None, "Ollama, llama.cpp, vLLM, a gateway or any other. The key is optional."
    ),
}
