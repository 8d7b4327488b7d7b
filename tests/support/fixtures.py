import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDERS = sorted(file.parent for file in FIXTURES.rglob("expected.json"))


def requests_in(folder):
    return sorted(folder.glob("[0-9]*")) + sorted(folder.glob("logs/*"))


def expectations(folder):
    """The fields that each trace must have, by its id."""
    expected = json.loads((folder / "expected.json").read_text())
    shared = {name: expected.get(name) for name in ("conversation_id", "user_id")}
    traces = {}
    for trace in expected["traces"]:
        fields = {name: value for name, value in (shared | trace).items() if value is not None or name == "cost_usd"}
        if fields.keys() >= {"root_error", "failed_tools"}:
            fields.setdefault("verdict", "fail" if fields["root_error"] or fields["failed_tools"] else "pass")
        if fields.get("cost_usd"):
            fields["cost_usd"] = pytest.approx(fields["cost_usd"])
        fields.pop("turn", None)
        traces[fields.pop("trace_id")] = fields
    return traces
