import pytest

from tests.support.bench import open_bench


@pytest.fixture
async def bench(db, tmp_path, monkeypatch):
    # So that each turn of the bench sees a job's step through.
    monkeypatch.setattr("spanjury_streams.stages.jobs._PATIENCE_S", 2)
    async with open_bench(db, tmp_path) as bench:
        yield bench
