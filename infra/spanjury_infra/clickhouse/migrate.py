"""Brings the database up to date. Every statement may run twice, so several processes can start at once."""

from importlib.resources import files

from spanjury_infra.clickhouse.database import Database
from spanjury_infra.clickhouse.sql import Sql, sql
from spanjury_infra.errors import SetupError

_DURABLE = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"
_LEDGER = (
    "CREATE TABLE IF NOT EXISTS migrations (name String, applied_at DateTime('UTC') DEFAULT now()) "
    f"ENGINE = ReplacingMergeTree ORDER BY name SETTINGS {_DURABLE}"
)


async def migrate(db: Database) -> None:
    await db.command(Sql(_LEDGER))
    applied = set((await db.select(Sql("SELECT name FROM migrations")))["name"])
    scripts = {script.name: script for script in (files(__package__) / "migrations").iterdir()}
    if unknown := applied - scripts.keys():
        raise SetupError(f"A newer Spanjury has migrated these tables ({max(unknown)}). Upgrade to open them.")
    for name in sorted(scripts.keys() - applied):
        for statement in scripts[name].read_text().replace("$DURABLE", _DURABLE).split(";\n"):
            if statement.strip():
                await db.command(Sql(statement))
        await db.command(sql("INSERT INTO migrations (name) VALUES ({})", name))
