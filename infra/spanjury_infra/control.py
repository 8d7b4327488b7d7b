"""Configuration: every process folds the `control` topic into memory."""

import asyncio
import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any, NoReturn, TypeVar, cast
from uuid import uuid4

from pydantic import TypeAdapter

from spanjury_infra.errors import LogUnavailable
from spanjury_infra.log.base import Log, Record
from spanjury_infra.log.group_commit import GroupCommit
from spanjury_schemas.configuration import ENTITY_TYPES
from spanjury_schemas.entities import Entity, Privacy
from spanjury_schemas.events import Change, ConfigurationChanged
from spanjury_schemas.topics import Topic

logger = logging.getLogger(__name__)

E = TypeVar("E", bound=Entity)

_WAIT_S = 10
_READERS: dict[str, TypeAdapter[Any]] = {name: TypeAdapter(kind) for name, kind in ENTITY_TYPES.items()}


class VersionConflict(Exception):
    """An entity was not at the version that the change expected. Nothing was changed."""


def put(entity: Entity) -> Change:
    """Store an entity that is at `entity.version` now, or that does not exist if that is 0."""
    body = entity.model_dump(mode="json", exclude={"version"})
    return Change(collection=entity.collection, id=entity.id, expected_version=entity.version, entity=body)


def delete(entity: Entity) -> Change:
    return Change(collection=entity.collection, id=entity.id, expected_version=entity.version, entity=None)


class Control:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.position = 0
        """How many records have been folded. It names this state of the configuration for ever."""
        self._advanced = asyncio.Event()
        self._syncs: GroupCommit[None] = GroupCommit(self._sync)
        self._outcomes: dict[str, asyncio.Future[bool]] = {}
        self._by_id: dict[tuple[str, str], dict[str, Entity]] = defaultdict(dict)
        # For a collection in a project: each change as (position after it, id, entity or None).
        self._history: dict[tuple[str, str], list[tuple[int, str, Entity | None]]] = defaultdict(list)
        self._last_versions: dict[tuple[str, str, str], int] = {}

    async def follow(self) -> NoReturn:
        while True:
            try:
                async with aclosing(self._log.follow(Topic.CONTROL, {0: self.position})) as batches:
                    async for records in batches:
                        for record in records:
                            self._fold(record)
                        self._advanced.set()
                        self._advanced = asyncio.Event()
            except LogUnavailable as error:
                logger.warning("Configuration changes cannot be read for now: %s", error)
                await asyncio.sleep(1)

    def _fold(self, record: Record) -> None:
        event = ConfigurationChanged.model_validate_json(record.value)
        self.position = record.next_offset
        accepted = all(self._version(event.project, each) == each.expected_version for each in event.changes)
        for change in event.changes if accepted else ():
            self._apply(event.project, change)
        outcome = self._outcomes.get(event.id)
        if outcome and not outcome.done():
            outcome.set_result(accepted)

    def _version(self, project: str, change: Change) -> int:
        entity = self._by_id.get((change.collection, change.id), {}).get(project)
        return entity.version if entity else 0

    def _apply(self, project: str, change: Change) -> None:
        owners, entity = self._by_id[change.collection, change.id], None
        if change.entity is None:
            owners.pop(project, None)
        else:
            # Versions go on after a deletion, so that a score's version names one configuration.
            name = (change.collection, project, change.id)
            version = self._last_versions[name] = self._last_versions.get(name, 0) + 1
            entity = _READERS[change.collection].validate_python({**change.entity, "version": version})
            owners[project] = entity
        self._history[change.collection, project].append((self.position, change.id, entity))

    def get(self, kind: type[E], project: str, entity_id: str) -> E | None:
        return self.owners(kind, entity_id).get(project)

    def privacy(self, project: str) -> Privacy:
        return self.get(Privacy, project, "privacy") or Privacy()

    def owners(self, kind: type[E], entity_id: str) -> dict[str, E]:
        """The entities with this id, by their project."""
        return cast(dict[str, E], self._by_id.get((kind.collection, entity_id), {}))

    def all(self, kind: type[E], project: str, position: int | None = None) -> list[E]:
        """A project's entities in order of creation, now or as they were at `position`."""
        history = self._history.get((kind.collection, project), [])
        end = len(history) if position is None else bisect_right(history, position, key=lambda each: each[0])
        latest = {entity_id: entity for _, entity_id, entity in history[:end]}
        return [cast(E, entity) for entity in latest.values() if entity]

    def versions(self, kind: type[E], project: str, entity_id: str) -> dict[int, E]:
        """Each version that an entity has had, by the position from which it held."""
        history = self._history.get((kind.collection, project), [])
        return {position: cast(E, entity) for position, each, entity in history if entity and each == entity_id}

    async def reach(self, position: int) -> None:
        try:
            async with asyncio.timeout(_WAIT_S):
                while self.position < position:
                    await self._advanced.wait()
        except TimeoutError as error:
            raise LogUnavailable(f"Configuration was read to {self.position}, not {position}.") from error

    async def sync(self) -> None:
        """Return once every change made before this call, by any process, has been folded."""
        await self._syncs.submit([])

    async def _sync(self, _: list[None]) -> None:
        await self.reach((await self._log.extent(Topic.CONTROL))[0].stop)

    async def write(self, project: str, author: str, changes: Sequence[Change]) -> None:
        """Apply all of the changes, or raise `VersionConflict`."""
        event = ConfigurationChanged(
            id=uuid4().hex, project=project, author=author, time=datetime.now(UTC), changes=list(changes)
        )
        record = Record(Topic.CONTROL, 0, event.model_dump_json().encode())
        # A record that cannot be folded would stop every process, for good.
        for change in ConfigurationChanged.model_validate_json(record.value).changes:
            if change.entity is not None:
                _READERS[change.collection].validate_python(change.entity)
        outcome = self._outcomes[event.id] = asyncio.get_running_loop().create_future()
        try:
            await self._log.append([record])
            await self.sync()
        finally:
            del self._outcomes[event.id]
        if not outcome.result():
            raise VersionConflict
