from spanjury_core.summary.outline import OUTLINED, outline
from tests.support.grading import normalized
from tests.support.spans import MS, Run, request


def test_spans_come_as_a_tree_and_own_time_leaves_out_what_children_cover():
    run = Run()

    def span(name, start, end, **fields):
        times = {"start_time_unix_nano": run.began + start * MS, "end_time_unix_nano": run.began + end * MS}
        return run.span(name, **times, **fields)

    span("root", 0, 100, span_id=run.root_id, parent=b"")
    first = span("first", 10, 40)
    span("beside it", 20, 30)
    span("inside it", 25, 35, parent=first)
    span("outlasts the root", 90, 150)
    span("lost", 5, 6, parent=b"12345678")

    rows = outline(normalized(request(*run.spans)).select(OUTLINED.names()))

    assert rows.select("name", "depth", "own_ms").rows() == [
        ("root", 0, 60),
        ("first", 1, 20),
        ("inside it", 2, 10),
        ("beside it", 1, 10),
        ("outlasts the root", 1, 60),
        ("lost", 0, 1),
    ]
