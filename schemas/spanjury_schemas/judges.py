"""Evaluators that ask a model, and collections of evaluators."""

from typing import Literal

from pydantic import BaseModel, Field

from spanjury_schemas.entities import Slug
from spanjury_schemas.evaluators import Spender
from spanjury_schemas.providers import DEFAULT_MODEL


class Judge(Spender):
    """Asks a model to grade by a rubric."""

    kind: Literal["judge"] = "judge"
    model: Slug = Field(DEFAULT_MODEL, description="The id of one of the project's models.")
    rubric: str = Field(min_length=1, max_length=20_000)
    mode: Literal["batch", "sequential"] = "batch"

    @property
    def blocks(self) -> bool:
        return self.advisory is False


class Member(BaseModel, frozen=True):
    evaluator: Slug


class Collection(Spender):
    """Gives one score from those of other evaluators."""

    kind: Literal["collection"] = "collection"
    members: tuple[Member, ...]


JudgingKind = Judge | Collection
