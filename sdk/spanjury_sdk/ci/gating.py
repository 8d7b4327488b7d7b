"""`replay`, `gate` and `simulate`: each gets a gate its own way, and all report it alike."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from spanjury_sdk.cases.bundle import Case
from spanjury_sdk.cases.checking import check
from spanjury_sdk.cases.results import Replay
from spanjury_sdk.ci.checkout import require_the_change, revision_for
from spanjury_sdk.ci.reports import Reports
from spanjury_sdk.ci.server import Server, first_problem
from spanjury_sdk.ci.terminal import ERROR, FAILED, PASSED, CommandError, counted, say, warn
from spanjury_sdk.gate_policy import gate_locally
from spanjury_sdk.gates import MAX_REPLAYS, Gate, GateRequest
from spanjury_sdk.revision import Revision

M = TypeVar("M", bound=BaseModel)

_NAMED = 5


def run(arguments: Namespace) -> int:
    if not arguments.agent:
        raise CommandError("Name the agent, with --agent or SPANJURY_AGENT.")
    revision = revision_for(arguments)
    reports = Reports(arguments, revision)
    if arguments.action == "abort":
        reports.broke("The job ended before the gate did.")
        return PASSED
    try:
        reports.began()
        gate = (_replay if arguments.action == "replay" else _gate)(arguments, revision)
        reports.finished(gate)
    except BaseException as error:
        expected = isinstance(error, CommandError | OSError)
        reports.broke(str(error) if expected else f"It was ended by {type(error).__name__}.")
        raise
    return {"pass": PASSED, "error": ERROR}.get(gate.status, FAILED)


def _gate(arguments: Namespace, revision: Revision) -> Gate:
    return _on_server(Server(arguments.url, arguments.key), _request(arguments, revision))


def _replay(arguments: Namespace, revision: Revision) -> Gate:
    require_the_change()
    request = _request(arguments, revision, replays=())
    is_local = arguments.cases and (arguments.local or not (arguments.url and arguments.key))
    if arguments.local and not arguments.cases:
        raise CommandError("--local needs --cases.")
    server = None if is_local else Server(arguments.url, arguments.key)
    active = server.active_cases(arguments.agent) if server else []
    cases, warnings = _cases_in_files(arguments) if arguments.cases else active, []
    if server and arguments.cases and (differing := _differing(cases, active)):
        server = None
        warnings.append(f"It was checked here, as the server's cases are not those in these files: {differing}.")
    if not server and request.sources != ("case",):
        raise CommandError(" ".join(["Scenarios and traces need a server, and the cases that it has.", *warnings]))
    if len(cases) * arguments.repeats > MAX_REPLAYS:
        raise CommandError(f"A gate takes at most {MAX_REPLAYS:,} replays. Use fewer repeats.")

    replays = _replayed(cases, arguments, revision, server) if cases else []
    if arguments.record:
        _record(cases, replays, arguments)
    request = request.model_copy(update={"replays": tuple(replays)})
    if server:
        return _on_server(server, request)
    # As on the server, an active case that has no file counts as not replayed.
    gate = gate_locally(request, {case.id: case for case in (*active, *cases)}.values())
    return gate.model_copy(update={"warnings": (*warnings, *gate.warnings)})


def _request(arguments: Namespace, revision: Revision, replays: tuple[Replay, ...] | None = None) -> GateRequest:
    if arguments.traces and not revision.commit:
        raise CommandError("Traces are found by their commit, and there is none here. Give it with --commit.")
    scenarios = tuple(arguments.scenario) or arguments.scenarios
    return _validated(
        GateRequest,
        **asdict(revision),
        agent=arguments.agent,
        replays=replays,
        scenarios=scenarios,
        repeats=arguments.repeats if scenarios else 1,
        traces=arguments.traces,
        min_pass_rate=arguments.min_pass_rate,
        timeout_s=arguments.timeout,
    )


def _validated(model: type[M], /, **fields: Any) -> M:
    try:
        return model(**{name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise CommandError(f"An option is wrong. {first_problem(error)}") from error


def _on_server(server: Server, request: GateRequest) -> Gate:
    gate = server.start_gate(request)
    say(f"Waiting for {gate.url}")
    return server.finished(gate, request.timeout_s)


def _cases_in_files(arguments: Namespace) -> list[Case]:
    from spanjury_sdk.cases.files import BadCaseFile, load_cases

    try:
        cases = load_cases(arguments.cases)
    except BadCaseFile as error:
        raise CommandError(str(error)) from error
    if others := sorted({case.agent for case in cases} - {arguments.agent}):
        warn(f"The cases of other agents are left out: {', '.join(others)}.")
    return [case for case in cases if case.agent == arguments.agent]


def _differing(files: list[Case], active: list[Case]) -> str:
    """The server judges a replay by its own copy of the case, which is right only if that asks for the same."""

    def demands(case: Case) -> object:
        # An error that a tool returned is known by its recorded text.
        errors = [call.result for call in case.recording.tool_calls if call.reported_error]
        return case.version, case.assertions, errors

    asked = {case.id: demands(case) for case in active}
    ids = [case.id for case in files if asked.get(case.id) != demands(case)]
    return ", ".join(ids[:_NAMED]) + (f" and {len(ids) - _NAMED} more" if ids[_NAMED:] else "")


def _replayed(cases: list[Case], arguments: Namespace, revision: Revision, server: Server | None) -> list[Replay]:
    from spanjury_sdk.replay.options import CannotReplay, Options
    from spanjury_sdk.replay.runner import replay_all

    options = _validated(
        Options,
        model=arguments.model,
        accept_prompt_changes=arguments.accept_prompt_changes,
        repeats=arguments.repeats,
        concurrency=arguments.concurrency,
        timeout=arguments.case_timeout,
        allowed_hosts=arguments.allow_host,
        run_tools=arguments.run_tool,
        allow_unconfined=arguments.allow_unconfined,
        fork=not arguments.no_fork,
        server=server and server.url,
        key=server and server.key,
        commit=revision.commit,
    )
    say(f"Replaying {counted(len(cases), 'case')} with the {arguments.model} model.")
    try:
        return replay_all(cases, arguments.entry_point or arguments.command, options)
    except CannotReplay as error:
        raise CommandError(str(error)) from error


def _record(cases: list[Case], replays: list[Replay], arguments: Namespace) -> None:
    from spanjury_sdk.cases.files import save_cases
    from spanjury_sdk.replay.further import with_further_replies

    by_id, changed = {case.id: case for case in cases}, {}
    for replay in replays:
        case = by_id[replay.case_id]
        passed = all(each.status == "pass" or each.needs_server for each in check(case, replay).findings)
        if passed and replay.run and (mended := with_further_replies(case, replay)) != case:
            changed[case.id] = mended
    say(*(f"Recorded the live replies in {path}." for path in save_cases(changed.values(), arguments.cases)))
