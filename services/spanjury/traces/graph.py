"""Lays out the agents of a trace from left to right, by how many handoffs from the first they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from spanjury.traces.models import Handoff

WIDTH, HEIGHT = 168, 40

_MOST_EDGES = 100
_COLUMN, _ROW, _MARGIN = WIDTH + 84, HEIGHT + 36, 36


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, tuple[int, int]]
    """The top left corner of each agent."""
    paths: list[str]
    size: tuple[int, int]
    node_size = WIDTH, HEIGHT


def handoff_graph(handoffs: Sequence[Handoff]) -> Graph:
    edges = [(each.caller, each.callee) for each in handoffs[:_MOST_EDGES]]
    columns: dict[str, int] = {}
    for caller, callee in edges:
        columns.setdefault(callee, columns.setdefault(caller, 0) + 1)
    filled, nodes = Counter[int](), {}
    for agent, column in columns.items():
        nodes[agent] = _MARGIN + column * _COLUMN, _MARGIN + filled[column] * _ROW
        filled[column] += 1
    right, bottom = (max((corner[axis] for corner in nodes.values()), default=0) for axis in (0, 1))
    paths = [_path(nodes[caller], nodes[callee]) for caller, callee in edges]
    return Graph(nodes, paths, (right + WIDTH + _MARGIN, bottom + HEIGHT + 2 * _MARGIN))


def _path(start: tuple[int, int], end: tuple[int, int]) -> str:
    if start[0] < end[0]:
        (x1, y1), (x2, y2) = (start[0] + WIDTH, start[1] + HEIGHT // 2), (end[0], end[1] + HEIGHT // 2)
        return f"M{x1},{y1} C{x1 + 44},{y1} {x2 - 44},{y2} {x2},{y2}"
    # A handoff back passes below.
    (x1, y1), (x2, y2) = ((x + WIDTH // 2, y + HEIGHT) for x, y in (start, end))
    return f"M{x1},{y1} C{x1},{y1 + 44} {x2},{y2 + 44} {x2},{y2}"
