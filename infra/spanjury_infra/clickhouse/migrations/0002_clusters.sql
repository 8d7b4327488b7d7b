-- A trace holds signatures, a signature lies in a cluster, and a cluster may have been merged into another.
-- Counts are made when they are read, so no repeat, retraction, merge or split has any to correct.

CREATE TABLE IF NOT EXISTS members (
    project LowCardinality(String),
    at DateTime64(9, 'UTC'),
    trace_id String,
    failed_conversation String,
    sequence Int64,
    seen DateTime64(9, 'UTC'),
    cause LowCardinality(String),
    agent LowCardinality(String),
    env LowCardinality(String),
    release LowCardinality(Nullable(String)),
    conversation_id Nullable(String),
    user_id Nullable(String),
    cost_usd Nullable(Float64),
    signatures Array(LowCardinality(String)),
    span_ids Array(Nullable(String))
)
ENGINE = ReplacingMergeTree(sequence)
PARTITION BY toMonday(at)
ORDER BY (project, at, trace_id, failed_conversation)
SETTINGS index_granularity = 1024, $SETTINGS;

CREATE TABLE IF NOT EXISTS signatures (
    project LowCardinality(String),
    agent LowCardinality(String),
    signature String,
    version Int64,
    cluster_id String,
    evaluator LowCardinality(String),
    step String,
    template String,
    taxonomy LowCardinality(String),
    created_at DateTime64(9, 'UTC'),
    embedded_by LowCardinality(Nullable(String)),
    near Array(Tuple(signature String, similarity Float64))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, signature)
SETTINGS index_granularity = 1024, $SETTINGS;

CREATE TABLE IF NOT EXISTS clusters (
    project LowCardinality(String),
    agent LowCardinality(String),
    cluster_id String,
    version Int64,
    root_id String,
    status LowCardinality(String),
    deleted Bool,
    curated Bool,
    title Nullable(String),
    fixed_in Nullable(String),
    envs Array(LowCardinality(String)),
    announced_envs Array(LowCardinality(String)),
    created_at DateTime64(9, 'UTC'),
    changed_at DateTime64(9, 'UTC'),
    regressed_at Nullable(DateTime64(9, 'UTC')),
    spiking_until Nullable(DateTime64(9, 'UTC'))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, cluster_id)
SETTINGS index_granularity = 1024, $SETTINGS;

CREATE TABLE IF NOT EXISTS jobs (
    project LowCardinality(String),
    at DateTime64(9, 'UTC'),
    job_id String,
    version Int64,
    state LowCardinality(String),
    job String
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, at, job_id)
SETTINGS index_granularity = 256, $SETTINGS;
