import pytest

from tests.support.bench import open_bench
from tests.support.judging import MODEL
from tests.support.model_server import ModelServer, failing


@pytest.fixture
async def bench(db, tmp_path, monkeypatch):
    # So that each turn of the bench sees a job's step through.
    monkeypatch.setattr("spanjury_streams.stages.jobs._PATIENCE_S", 2)
    async with open_bench(db, tmp_path) as bench:
        yield bench


@pytest.fixture
async def model(bench):
    with ModelServer(failing("wrong")) as server:
        await bench.configure(server.provider(), MODEL)
        yield server
