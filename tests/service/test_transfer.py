import gzip
import json

import polars as pl
import pytest

from benchmarks.workload import as_json
from tests.conftest import ONE_LOG
from tests.support.fixtures import FIXTURES, expectations
from tests.support.processes import run_cli
from tests.support.spans import Run, finished, request, said

IN_2024 = 1_710_000_000 * 10**9


def cli(project, *arguments):
    return run_cli(*arguments, url=project.url, api_key=project.key)


def test_imported_traces_land_at_their_own_time_and_say_that_they_were_imported(project, tmp_path):
    run, stack = finished(began=IN_2024), FIXTURES / "stacks/otel-genai-openai-logs"
    (tmp_path / "old.jsonl.gz").write_bytes(gzip.compress(as_json(request(*run.spans)).encode()))

    with project.verdicts() as events:
        result = cli(project, "import", tmp_path, *stack.glob("*.pb"), stack / "logs")
        assert next(events)[1]["data"]["cause"] == "import"

    assert (result.returncode, result.stdout) == (0, "Imported 13 spans, and GenAI log records.\n")
    project.until("stats?since=2024-03-09T00:00:00Z&until=2024-03-10T00:00:00Z", traces=1)
    for trace_id, expected in expectations(stack).items():
        project.until(f"traces/{trace_id}", **expected)


@ONE_LOG
def test_a_bad_file_fails_the_import_by_name_and_costs_no_other(project, tmp_path):
    run = finished()
    (tmp_path / "a.json").write_text("{oops")
    (tmp_path / "b.pb").write_bytes(request(Run().span("bad", trace_id=b""), *run.spans))

    result = cli(project, "import", tmp_path)

    assert result.returncode == 1
    for expected in ("a.json: ", "b.pb: 1 refused because its trace id", "Imported 3 spans."):
        assert expected in result.stderr
    project.graded(run)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@ONE_LOG
def test_an_export_holds_the_matching_traces_or_their_spans(project, tmp_path, suffix):
    run = finished(failing=True, attributes={"tier": "gold"})
    prompt = [said("user", "é" * 20_000), said("assistant", "hm")]
    run.chat(prompt=prompt, error="no", raises="E")
    project.send_runs(run, finished())
    project.until("stats", traces=2)

    def exported(*arguments):
        result = cli(project, "export", file := tmp_path / f"out.{suffix}", *arguments)
        assert result.returncode == 0, result.stderr
        return pl.read_parquet(file).to_dicts() if suffix == "parquet" else [*map(json.loads, file.open())]

    [trace] = exported("--where", "verdict=fail")
    assert (trace["trace_id"], trace["metadata"], len(trace["scores"])) == (run.id, {"tier": "gold"}, 3)
    spans = exported("--rows", "spans", "--where", "metadata=tier=gold")
    [chat] = [span for span in spans if span["events"]]
    assert (len(spans), json.loads(chat["attributes"]["gen_ai.input.messages"])) == (4, prompt)
    assert chat["events"][0]["attributes"]["exception.type"] == "E"
    assert exported("--where", "agent=nobody") == []


@ONE_LOG
def test_a_refused_export_leaves_no_file(project, tmp_path):
    result = cli(project, "export", tmp_path / "out.jsonl", "--where", "verdit=fail")

    assert (result.returncode, "verdit" in result.stderr, list(tmp_path.iterdir())) == (1, True, [])
