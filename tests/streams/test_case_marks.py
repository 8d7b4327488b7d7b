from datetime import UTC, datetime

import polars as pl

from spanjury_infra.clickhouse import cases
from spanjury_infra.clickhouse.sql import Sql
from spanjury_sdk.gate_policy import opened
from spanjury_sdk.gates import GateRequest
from spanjury_streams.cases import active_cases, read_runs, record_replays


def gate(gate_id, **where):
    return opened(gate_id, GateRequest(agent="support", commit=f"commit-{gate_id}", **where), datetime.now(UTC))


async def test_a_case_is_fixed_by_the_first_pass_after_its_last_failure(db):
    async def marks_after(gate_id, status, **where):
        await record_replays(db, "shop", gate(gate_id, **where), {"case": status, "other": "fail"})
        found = await cases.marks(db, "shop", ["case"])
        assert found["commit"].to_list() == [f"commit-{each}" for each in found["gate_id"]]
        return dict(found.select("mark", "gate_id").iter_rows())

    assert await marks_after("a", "pass") == {"last_replay": "a"}
    assert await marks_after("b", "fail") == {"reproduced": "b", "last_replay": "b"}
    assert await marks_after("c", "undecided") == {"reproduced": "b", "last_replay": "c"}
    await marks_after("d", "pass")
    assert await marks_after("e", "pass") == {"reproduced": "b", "fixed": "d", "last_replay": "e"}
    # A gate's job that runs again changes nothing.
    assert await marks_after("b", "fail") == {"reproduced": "b", "fixed": "d", "last_replay": "e"}
    assert await marks_after("f", "fail") == {"reproduced": "b", "last_replay": "f"}
    await marks_after("g", "pass", branch="main")
    await marks_after("h", "undecided", branch="main")
    # A pull request that brings the bug back is blocked, so the fix stands.
    await marks_after("i", "fail", branch="main", pull_request=3)
    assert await marks_after("j", "fail", branch="topic") == {"reproduced": "b", "fixed": "g", "last_replay": "j"}
    assert await marks_after("k", "fail", branch="main") == {"reproduced": "b", "last_replay": "k"}
    assert (await cases.marks(db, "another", ["case"])).is_empty()

    await record_replays(db, "shop", gate("l"), {})
    assert (await read_runs(db, "shop", []), await active_cases(db, "shop", "support")) == ({}, [])
    await cases.delete(db, "shop", "case")
    assert (await db.select(Sql("SELECT DISTINCT case_id FROM case_replays"))).equals(
        pl.DataFrame({"case_id": "other"})
    )
