from fastapi import Response

from spanjury.calibration import service
from spanjury.calibration.service import CalibrationQuery
from spanjury.reviews.reading import questions_of
from spanjury.web.routes import page_router
from spanjury.web.view import Viewing
from spanjury_schemas.calibration import MIN_PAIRS
from spanjury_schemas.filters import Window

router = page_router("/evaluators")


@router.get("/{evaluator_id}/calibration")
async def calibration_page(view: Viewing, evaluator_id: str) -> Response:
    # Reviews are few, so the range of times that other pages keep does not apply.
    query = view.query(CalibrationQuery)
    found = await service.calibration_of(
        view.runtime, view.principal, evaluator_id, query.version, Window(env=query.env)
    )
    differing = [each.subject_id for each in found.disagreements]
    return await view.show(
        "calibration.html",
        found=found,
        asked=await questions_of(view.db, view.principal, found.subject_type, differing),
        versions=list(service.plans_of(view.runtime.control, view.principal, evaluator_id)),
        fewest=MIN_PAIRS,
    )
