"""Learns from a model's refusals which parameters it takes. No list of models could stay current."""

import re
from dataclasses import replace

from pydantic_core import to_json

from spanjury_infra.models.dialect import Dialect, Json, Manner
from spanjury_infra.models.failures import Failure, Rejection
from spanjury_schemas.providers import Model, Prompt, Reply

_ABOUT_THE_FORMAT = re.compile(r"schema|grammar|response_format|output_config|structured.output", re.IGNORECASE)
_REMEMBERED_SCHEMAS = 1000


class Negotiator:
    """For one model. It remembers only what has led to a reply."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._manner = dialect, dialect.manner
        self._formats: dict[bytes, list[Json]] = {}

    async def ask(self, model: Model, prompt: Prompt) -> Reply:
        schema, manner = to_json(prompt.schema), self._manner
        known = self._formats.get(schema)
        formats = known or [*(self._dialect.formats(prompt.schema) if prompt.schema else ()), {}]
        while True:
            try:
                reply = await self._dialect.ask(model, prompt, manner, formats[0])
            except Failure as failure:
                if (adapted := _adapted(manner, failure)) != manner:
                    manner = adapted
                elif formats[0] and _may_blame_format(failure, has_worked=bool(known)):
                    formats = formats[1:]
                else:
                    raise
            else:
                if len(self._formats) >= _REMEMBERED_SCHEMAS:
                    self._formats.clear()
                self._manner, self._formats[schema] = manner, formats
                return reply


def _adapted(manner: Manner, failure: Failure) -> Manner:
    said = str(failure).lower() if isinstance(failure, Rejection) and failure.status else ""
    if "max_completion_tokens" in said and "support" in said and manner.limit_name == "max_tokens":
        return replace(manner, limit_name="max_completion_tokens")
    return replace(manner, temperature=False) if "temperature" in said else manner


def _may_blame_format(failure: Failure, *, has_worked: bool) -> bool:
    named = bool(_ABOUT_THE_FORMAT.search(str(failure)))
    if failure.status in (400, 422) and isinstance(failure, Rejection):
        return named or not has_worked
    # Ollama and older builds of llama.cpp answer 500 for a schema that they cannot make a grammar of.
    return named and failure.status == 500
