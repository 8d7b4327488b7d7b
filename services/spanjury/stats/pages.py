import asyncio

from fastapi import Response

from spanjury.clusters.models import ClusterQuery
from spanjury.clusters.service import list_clusters
from spanjury.stats.figures import get_series
from spanjury.web.charts import standard_charts
from spanjury.web.routes import page_router
from spanjury.web.view import Context, Viewing
from spanjury_schemas.filters import TraceFilter

router = page_router()


@router.get("/")
async def overview_page(view: Viewing) -> Response:
    async def load() -> Context:
        if not view.traffic:
            return {}
        series, clusters = await asyncio.gather(
            get_series(view.db, view.principal, TraceFilter(**dict(view.window))),
            list_clusters(view.db, view.principal, ClusterQuery(**dict(view.window), status="open", limit=5)),
        )
        return {"total": series.total, "charts": standard_charts(view, series), "clusters": clusters}

    return await view.show_live("overview.html", load)


@router.get("/setup")
async def setup_page(view: Viewing) -> Response:
    return await view.show("setup.html")
