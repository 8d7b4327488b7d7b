"""The rolling summary of a conversation: its first request, a digest of what followed, and the latest turns."""

from collections.abc import Awaitable, Callable

from spanjury_core.judging.asking import NoAnswer
from spanjury_core.judging.excerpts import DATA_RULE, cut, fenced, read_back, written
from spanjury_core.judging.replies import without_thinking
from spanjury_core.judging.transcripts import of_turn
from spanjury_core.judging.turns import Message, Role, Turn
from spanjury_schemas.providers import Prompt, Reply
from spanjury_schemas.words import ScoreStatus

Shorten = Callable[[Prompt], Awaitable[Reply]]

HISTORY_LIMIT = 16_000
_TURN_LIMIT = 3_000
_DIGEST_LIMIT = 2_000
# Far below the limit, so that many turns pass between two folds.
_KEPT_LIMIT = 4_000

_CUT = Message(Role.NOTE, "[… earlier messages cut …]")
_TASK = (
    "Summarise the start of a conversation between a user and an AI agent, for someone who will grade its later "
    "turns. Keep what the user wants, the facts and figures given, what the agent did and promised, what failed, "
    f"and what is still open. Add no opinion. Write plain text of at most 250 words.\n\n{DATA_RULE}"
)


def with_turn(history: str, turn: Turn, until: int | None = None) -> str:
    """The history and the turn in brief, with nothing folded."""
    before = history or written(turn.earlier, _TURN_LIMIT)
    return "\n".join(filter(None, (before, written(of_turn(turn, until), _TURN_LIMIT))))


async def extended(history: str, turn: Turn, shorten: Shorten | None) -> str:
    """The summary after one more turn. It raises `NoAnswer` only for an error that is worth a retry."""
    longer = with_turn(history, turn)
    if len(longer) <= HISTORY_LIMIT:
        return longer
    old, latest = read_back(longer), list[Message]()
    room = _KEPT_LIMIT
    while old and (room := room - len(written(old[-1:], HISTORY_LIMIT))) > 0:
        latest.insert(0, old.pop())
    goal = [message for message in old if message.role == Role.USER][:1]
    if shorten and (digest := await _digest(old, shorten)):
        folded = [Message(Role.SUMMARY, digest)]
    else:
        folded = [*[message for message in old if message.role == Role.SUMMARY][:1], _CUT]
    return written([*goal, *folded, *latest], HISTORY_LIMIT)


async def _digest(old: list[Message], shorten: Shorten) -> str:
    try:
        reply = await shorten(Prompt(_TASK, fenced("conversation", written(old, HISTORY_LIMIT))))
    except NoAnswer as error:
        if error.status == ScoreStatus.JUDGE_ERROR:
            raise
        return ""
    return cut(without_thinking(reply.text), _DIGEST_LIMIT)
