import polars as pl

from spanjury_infra.clickhouse import cases
from spanjury_infra.clickhouse.sql import Sql
from spanjury_streams.cases import active_cases, read_runs, record_replays


async def test_a_case_is_fixed_by_the_first_pass_after_its_last_failure(db):
    async def marks_after(gate, status):
        await record_replays(db, "shop", gate, f"commit-{gate}", {"case": status, "other": "fail"})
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
    assert (await cases.marks(db, "another", ["case"])).is_empty()

    await record_replays(db, "shop", "g", None, {})
    assert (await read_runs(db, "shop", []), await active_cases(db, "shop", "support")) == ({}, [])
    await cases.delete(db, "shop", "case")
    assert (await db.select(Sql("SELECT DISTINCT case_id FROM case_replays"))).equals(
        pl.DataFrame({"case_id": "other"})
    )
