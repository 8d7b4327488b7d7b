"""The web app: each feature's pages."""

from fastapi import APIRouter

from spanjury.access import pages as access
from spanjury.agents import pages as agents
from spanjury.calibration import pages as calibration
from spanjury.cases import pages as cases
from spanjury.clusters import pages as clusters
from spanjury.conversations import pages as conversations
from spanjury.evaluators import pages as evaluators
from spanjury.feedback import pages as feedback
from spanjury.gates import pages as gates
from spanjury.pipeline import pages as pipeline
from spanjury.providers import pages as providers
from spanjury.reviews import pages as reviews
from spanjury.scenarios import pages as scenarios
from spanjury.stats import pages as stats
from spanjury.tracely import pages as tracely
from spanjury.traces import pages as traces
from spanjury.users import pages as users

FEATURES = (
    access,
    stats,
    traces,
    conversations,
    users,
    agents,
    clusters,
    evaluators,
    providers,
    calibration,
    feedback,
    reviews,
    tracely,
    cases,
    scenarios,
    gates,
    pipeline,
)
MAX_FORM_BYTES = 2**16

router = APIRouter(max_body_size=MAX_FORM_BYTES)
for feature in FEATURES:
    router.include_router(feature.router)
