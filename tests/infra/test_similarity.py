import asyncio
import os
import subprocess
import sys

import pytest
from qdrant_client import QdrantClient

from spanjury_infra.similarity.index import Index
from spanjury_infra.similarity.matcher import Matcher, MatcherUnavailable
from spanjury_infra.similarity.messages import Question, Setup
from tests.support.embeddings import EmbeddingServer

ONE, TWO, THREE = (f"{number:016x}" for number in (1, 2, 3))


@pytest.fixture
def endpoint():
    with EmbeddingServer() as server:
        yield server


def setup_for(endpoint, folder, **fields):
    return Setup(model="words", url=endpoint.url, key="secret", folder=folder, collection="tests", **fields)


@pytest.mark.filterwarnings("ignore:Payload indexes")
@pytest.mark.parametrize("shared", [False, True])
def test_texts_meet_only_within_their_scope(endpoint, tmp_path, shared):
    # A server's layout is one collection with a filter. No server is at hand, so the embedded engine runs that too.
    setup = setup_for(endpoint, tmp_path, qdrant="http://127.0.0.1:1" if shared else None)
    index = Index(setup, QdrantClient(":memory:") if shared else None)
    index.add(Question(scope="one", texts={ONE: "red apple pie"}))
    index.add(Question(scope="other", texts={TWO: "red apple pie"}))

    found = index.add(Question(scope="one", texts={THREE: "red apple pie", TWO: "quite unlike"}))

    assert found == {THREE: [(ONE, pytest.approx(1, abs=1e-3))], TWO: []}
    assert endpoint.keys == {"Bearer secret"}


async def test_a_failed_process_is_replaced_and_has_lost_no_vectors(endpoint, tmp_path):
    matcher = Matcher(setup_for(endpoint, tmp_path))
    running = asyncio.create_task(matcher.run())
    await matcher.add("scope", {ONE: "red apple"})

    endpoint.working = False
    with pytest.raises(MatcherUnavailable, match="503"):
        await matcher.add("scope", {TWO: "red apple"})
    endpoint.working = True

    assert [name for name, _ in (await matcher.add("scope", {TWO: "red apple"}))[TWO]] == [ONE]
    assert not matcher.down
    running.cancel()
    await asyncio.wait([running])


def test_the_process_ends_with_its_worker(endpoint, tmp_path):
    command = [sys.executable, "-m", "spanjury_infra.similarity"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(setup_for(endpoint, tmp_path).model_dump_json(), file=process.stdin, flush=True)
        process.stdout.readline()
        assert os.getpriority(os.PRIO_PROCESS, process.pid) == 19

        process.stdin.close()

        assert process.wait(30) == 0
