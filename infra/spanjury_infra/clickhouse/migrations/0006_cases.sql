-- The API writes `cases` and `case_bundles`, and gates write `case_replays`. None of them expires.

CREATE TABLE IF NOT EXISTS cases (
    project LowCardinality(String),
    id String,
    version Int64,
    agent LowCardinality(String),
    title String,
    status LowCardinality(String),
    trace_id String,
    cluster_id Nullable(String),
    created_at DateTime64(9, 'UTC'),
    changed_at DateTime64(9, 'UTC'),
    changed_by String,
    assertions String CODEC(ZSTD(1)),
    scores String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(changed_at)
ORDER BY (project, id, version)
SETTINGS index_granularity = 1024, $SETTINGS;

CREATE TABLE IF NOT EXISTS case_bundles (
    project LowCardinality(String),
    id String,
    bundle String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree
ORDER BY (project, id)
SETTINGS index_granularity = 64, $SETTINGS;

-- `earliness` keeps the first row of a gate, so that a job that runs again cannot reorder the replays.
CREATE TABLE IF NOT EXISTS case_replays (
    project LowCardinality(String),
    case_id String,
    gate_id String,
    commit Nullable(String),
    on_base Bool,
    status LowCardinality(String),
    at DateTime64(9, 'UTC'),
    earliness Int64 MATERIALIZED -toUnixTimestamp64Nano(at)
)
ENGINE = ReplacingMergeTree(earliness)
ORDER BY (project, case_id, gate_id)
SETTINGS $SETTINGS;
