"""The review queue that gathers pairs for an evaluator."""

from contextlib import suppress
from datetime import UTC, datetime

from spanjury.access.principal import Action, Principal
from spanjury.calibration.service import Calibration, calibration_of, plans_of
from spanjury.errors import NotFound
from spanjury.reviews import queues
from spanjury.runtime import Runtime
from spanjury_core.judging.plans import Plan
from spanjury_schemas.feedback import LABEL
from spanjury_schemas.judges import Judge
from spanjury_schemas.reviews import ReviewQueue, Rule

PER_VERDICT = 50

_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)


def queue_id_for(plan: Plan) -> str:
    """The same for all versions that grade alike."""
    return f"calibrate-{plan.evaluator.id[:46]}-{plan.fingerprint[:6]}"


async def gather_pairs(runtime: Runtime, principal: Principal, evaluator_id: str, version: int | None) -> ReviewQueue:
    """Make that queue, unless it exists. It takes as many fails as passes, since fails are rare and tell the most."""
    principal.project_for(Action.ADMINISTER)
    await runtime.control.sync()
    calibration = await calibration_of(runtime, principal, evaluator_id, version)
    plan = plans_of(runtime.control, principal, evaluator_id)[calibration.version]
    with suppress(NotFound):
        return queues.get_queue(runtime.control, principal, queue_id_for(plan))
    evaluator, is_label = plan.evaluator, evaluator_id == LABEL
    about = evaluator.rubric if isinstance(evaluator, Judge) else (evaluator.__doc__ or "").partition("\n")[0]
    queue = ReviewQueue(
        id=queue_id_for(plan),
        subject_type=calibration.subject_type,
        instructions=about,
        label=is_label,
        scores=() if is_label else (evaluator_id,),
        rules=_rules(calibration),
    )
    return await queues.create_queue(runtime.control, principal, queue)


def _rules(calibration: Calibration) -> tuple[Rule, ...]:
    passes = round(calibration.graded * (calibration.measured_pass_rate or 0))
    return tuple(
        Rule(
            since=_ALWAYS,
            graded_by=calibration.evaluator,
            graded_version=calibration.version,
            graded_as=verdict,
            # Spreads the sample over all that was graded, and not only its beginning.
            sample_rate=min(1, PER_VERDICT / max(count, 1)),
            limit=PER_VERDICT,
        )
        for verdict, count in (("fail", calibration.graded - passes), ("pass", passes))
    )
