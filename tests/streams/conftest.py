import pytest

from tests.support.bench import open_bench


@pytest.fixture
async def bench(db, tmp_path):
    async with open_bench(db, tmp_path) as bench:
        yield bench
