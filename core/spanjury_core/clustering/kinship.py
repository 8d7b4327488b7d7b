"""Whether two signatures have one cause.

The answer depends on the two alone, and a cluster is all that such pairs connect. So clusters come out the same
in whatever order failures arrive.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from spanjury_core.clustering.taxonomy import plain
from spanjury_core.clustering.wording import Difference, Wording, word_set
from spanjury_schemas.clusters import Taxonomy

Family = tuple[str, ...]

# One of these is the same problem at any step.
_EVERYWHERE = {Taxonomy.DISK_FULL, Taxonomy.CONNECTION_LIMIT, Taxonomy.CONTEXT_LENGTH}
# These are about something, and one step may have several: no such user, and no such order.
_ABOUT_SOMETHING = {
    *(Taxonomy.NOT_FOUND, Taxonomy.EXPIRED, Taxonomy.DUPLICATE, Taxonomy.ALREADY_DONE, Taxonomy.CONFLICT),
    *(Taxonomy.BLOCKED, Taxonomy.SERVER_ERROR),
}
# Of any other kind, a step is taken to have one problem: it times out, however that is put.
_NEED_A_CLOSER_LOOK = {
    *_ABOUT_SOMETHING,
    *(Taxonomy.INVALID_INPUT, Taxonomy.MISSING_ARGUMENT, Taxonomy.BUG, Taxonomy.OTHER),
}
# Each of these kinds is two problems, with different mends.
_VARIANTS = {
    Taxonomy.TLS: re.compile("expir|until"),
    Taxonomy.PERMISSION: re.compile(r"eacces|eperm|errno|permission denied\W*<path>"),
    Taxonomy.MISSING_DEPENDENCY: re.compile("command|executable|befehl"),
}
# Alike as these may read, at another step they are about another service.
_OF_ONE_SERVICE = {
    *(Taxonomy.TIMEOUT, Taxonomy.RATE_LIMIT, Taxonomy.UNAVAILABLE, Taxonomy.SERVER_ERROR, Taxonomy.UNREACHABLE),
    *(Taxonomy.CONNECTION_LOST, Taxonomy.DNS, Taxonomy.PERMISSION),
}
_STOCK_WORDS = word_set(
    "found find exist exists such unknown missing resource specified requested id expired already duplicate conflict "
    "internal server unexpected occurred something went wrong bad invalid unauthorized enoent file directory "
    "try again later message response type value api key token open"
)

# The least similarity at which two signatures meet. benchmarks/clusters.py measures the result.
_SAME_SENTENCE = 0.25
_SAME_KIND = 0.35
_NO_KIND = 0.55
_OTHER_STEP = 0.8
_ONE_OF_NO_KIND = 0.85
_SYNONYM = 0.9
_SHARED_FOREIGN_WORDS = 0.4


@dataclass(frozen=True)
class Symptom:
    step: str
    taxonomy: Taxonomy
    template: str

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.template)

    def families(self) -> list[Family]:
        """Signatures that share one of these have one cause, with no need for a model."""
        kind, text = self.taxonomy, self.wording.text
        if kind in _EVERYWHERE:
            return [(kind,)]
        if kind not in _NEED_A_CLOSER_LOOK:
            return [(kind, self.step, str(kind in _VARIANTS and bool(_VARIANTS[kind].search(plain(self.template)))))]
        families: list[Family] = [(kind, self.step, text)] if self.wording.content else []
        if kind in _ABOUT_SOMETHING and self._is_about_its_step():
            families.append((kind, self.step, ""))
        return families

    def meets(self, other: "Symptom", similarity: float) -> bool:
        """`similarity` is that of the embeddings of their wordings."""
        least = self._least_similarity(other)
        is_alike = (self.step, self.taxonomy) == (other.step, other.taxonomy)
        if least is None or similarity < (_SAME_SENTENCE if is_alike else least):
            return False
        # A model that knows only English finds all texts in another language alike.
        unread = not (self.wording.english or other.wording.english)
        match self.wording.difference(other.wording):
            case Difference.VALUES:
                return self.taxonomy == other.taxonomy
            case Difference.MEANING:
                return self.taxonomy == other.taxonomy and not unread and similarity >= _SYNONYM
            case Difference.WORDING:
                overlap = self.wording.overlap(other.wording)
                if unread:
                    return similarity >= least and overlap >= _SHARED_FOREIGN_WORDS
                # Shared words raise the similarity, whatever is said with them.
                return similarity >= least + (1 - least) * overlap / 2
            case Difference.OPPOSITES:
                return False

    def _least_similarity(self, other: "Symptom") -> float | None:
        kind = self.taxonomy
        if kind != other.taxonomy:
            return _ONE_OF_NO_KIND if self.step == other.step and Taxonomy.OTHER in (kind, other.taxonomy) else None
        if self.step != other.step:
            return _OTHER_STEP if kind not in _OF_ONE_SERVICE and self._particulars & other._particulars else None
        if kind not in _NEED_A_CLOSER_LOOK:
            return None
        return _NO_KIND if kind == Taxonomy.OTHER else _SAME_KIND

    @cached_property
    def _particulars(self) -> frozenset[str]:
        return frozenset(word for word in self.wording.content - _STOCK_WORDS if not word.isdecimal())

    def _is_about_its_step(self) -> bool:
        """As `404` and `Order not found` are at `get_order`. So is `Pedido no encontrado`, for all that can be told."""
        named = {word.removesuffix("s") for word in re.findall("[a-z]+", plain(self.step))}
        return not self.wording.english or {word.removesuffix("s") for word in self._particulars} <= named
