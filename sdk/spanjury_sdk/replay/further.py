"""Keeps what a live model said to mended code, so that its case runs offline again."""

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.results import Replay
from spanjury_sdk.replay.recordings import RecordedReplies, given_by


def with_further_replies(case: Case, replay: Replay) -> Case:
    """The case, with those calls of a live replay that its recording does not answer, in place of its further replies.

    The caller checks that the replay passed. A prompt that the recording answers keeps that answer, or else one lucky
    reply would hide the bug for good.
    """
    if replay.case_id != case.id or replay.run is None:
        raise ValueError(f"This is no run of the case {case.id}.")
    if replay.doubts:
        raise ValueError(f"The replay of {case.id} is in doubt: {replay.doubts[0].reason}")
    bare = case.model_copy(update={"further_replies": ()})
    recorded, calls, new = RecordedReplies(bare, given_by(bare)), replay.run.model_calls, []
    answered = {(call.model, repr(call.messages)) for call in calls if call.reply}
    for call in calls:
        found = recorded.find([call])
        if found and not (found.changes or found.again or (found.call.error and call.reply)):
            recorded.use(found, call)
        elif call.reply or (call.error and (call.model, repr(call.messages)) not in answered):
            new.append(call)
    return case.model_copy(update={"further_replies": tuple(new)})
