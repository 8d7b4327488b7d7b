from spanjury.access.principal import Action, Principal
from spanjury.providers.shapes import Offer
from spanjury_infra.control import Control
from spanjury_schemas.evaluators import Evaluator
from spanjury_schemas.judges import Judge
from spanjury_schemas.providers import DEFAULT_MODEL, Model

_SAMPLE_RATE = 0.1


def first_judge(control: Control, principal: Principal) -> Offer | None:
    """Only offered, because a judge spends money and sends traces to the provider."""
    project = principal.project_for(Action.READ)
    model_ids = [each.id for each in control.all(Model, project)]
    if not model_ids or any(isinstance(each, Judge) for each in control.all(Evaluator, project)):
        return None
    return Offer(
        about=f"A quality judge can grade {_SAMPLE_RATE:.0%} of new runs. It is advisory, so it changes no verdict. "
        "Their text is sent to the provider, which may charge for it.",
        method="POST",
        path="/api/v1/evaluator-catalogue/quality/duplicate",
        body={"sample_rate": _SAMPLE_RATE} | ({} if DEFAULT_MODEL in model_ids else {"model": model_ids[0]}),
    )
