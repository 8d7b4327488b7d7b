"""What static/chart.js draws."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any

from spanjury.stats.figures import Point, Series
from spanjury.web.routes import plotly_folder
from spanjury.web.view import View

Measure = Callable[[Point], float | None]

_MOST_MARKS = 8


@cache
def _plotly_sheets() -> list[str]:
    """The ids of the style sheets that plotly would add to the page. Some change with its version."""
    hashed = re.findall(r'getElementById\("([0-9a-f]{64})"\)', (plotly_folder() / "plotly.min.js").read_text("utf-8"))
    return ["plotly.js-style-global", *hashed]


def chart(view: View, series: Series, shape: str, unit: str, *lines: tuple[str, str, Measure], **filters: Any) -> Any:
    """Each line is a name, a colour of the style sheet and a measure. A click leads to the traces of its step."""
    return {
        "shape": shape,
        "unit": unit,
        "starts": [point.start for point in series.points],
        "step_ms": timedelta(seconds=series.step_s) / timedelta(milliseconds=1),
        "lines": [{"name": name, "tone": tone, "values": list(map(of, series.points))} for name, tone, of in lines],
        "marks": [{"time": each.time, "label": each.release} for each in series.releases[-_MOST_MARKS:]],
        "sheets": _plotly_sheets(),
        "link": view.url("traces", range=None, since=None, until=None, **filters),
    }


def standard_charts(view: View, series: Series, **filters: Any) -> dict[str, Any]:
    return {
        "Traffic": chart(
            view,
            series,
            "bars",
            "count",
            ("Failed", "fail", lambda point: point.failed),
            ("Passed", "calm", lambda point: point.passed),
            ("No verdict", "faint", lambda point: point.traces - point.passed - point.failed),
            **filters,
        ),
        "Failure rate": chart(
            view,
            series,
            "lines",
            "share",
            ("Failed", "fail", lambda point: point.failure_rate),
            verdict="fail",
            **filters,
        ),
        "Latency": chart(
            view,
            series,
            "lines",
            "ms",
            ("Median", "accent", lambda point: point.p50_ms),
            ("95th percentile", "warn", lambda point: point.p95_ms),
            sort="duration",
            **filters,
        ),
        "Cost": chart(
            view, series, "bars", "usd", ("Cost", "accent", lambda point: point.cost_usd), sort="cost", **filters
        ),
    }
