"""A gate in plain lines, which every report shares."""

from spanjury_sdk.ci.terminal import counted, inert
from spanjury_sdk.gates import Gate, Item

_DIFFERENCE_LINES = 40
_LINE_LIMIT = 400


def status_of(judged: Gate | Item) -> str:
    return judged.status.upper().replace("_", " ")


def remarks_on(item: Item) -> str:
    """Nothing in it comes from a trace."""
    remarks = [item.source, *([item.change.replace("_", " ")] if item.change else [])]
    if item.interval:
        low, high = item.interval
        remarks.append(f"{item.tally.passed} of {len(item.attempts)} runs passed, 95% interval {low:.0%} to {high:.0%}")
    return ", ".join(remarks)


def problems_of(item: Item) -> list[str]:
    lines = []
    for finding in item.problems:
        lines.append(inert(f"{finding.status}: {finding.about}: {finding.reason}"))
        difference = (finding.difference or "").splitlines()
        lines += [f"  | {inert(line, _LINE_LIMIT)}" for line in difference[:_DIFFERENCE_LINES]]
        if left_out := len(difference[_DIFFERENCE_LINES:]):
            lines.append(f"  | … and {counted(left_out, 'more line')}")
    return lines


def noteworthy(gate: Gate) -> list[Item]:
    return [item for item in gate.items if item.status != "pass" or item.change in ("fixed", "flaky")]


def notes_on(gate: Gate) -> list[str]:
    notes = list(gate.warnings)
    if unchecked := sum(finding.needs_server for item in gate.items for finding in item.telling.findings):
        notes.append(f"{counted(unchecked, 'assertion')} needed a server, and went unchecked.")
    if gate.baseline_id:
        notes.append(f"The baseline is {gate.base_branch} at {(gate.baseline_commit or gate.baseline_id)[:12]}.")
    return notes


def summary(gate: Gate) -> list[str]:
    """For a terminal, where the end is what one sees."""
    lines = []
    for item in noteworthy(gate):
        lines += ["", f"{status_of(item)} {inert(item.title, _LINE_LIMIT)} ({remarks_on(item)}) [{item.id}]"]
        lines += [f"  {line}" for line in problems_of(item)]
    lines += ["", *(f"Note: {note}" for note in notes_on(gate)), f"{status_of(gate)} {gate.agent}: {gate.reason}"]
    return [*lines, gate.url] if gate.url else lines
