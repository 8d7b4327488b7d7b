CREATE TABLE IF NOT EXISTS tasks (
    project LowCardinality(String),
    evaluator LowCardinality(String),
    job_id LowCardinality(String),
    window Int64,
    subject_id String,
    revision Int64,
    attempts Int64,
    at DateTime64(9, 'UTC'),
    subject_type LowCardinality(String),
    evaluator_version Int64,
    cause LowCardinality(String),
    state LowCardinality(String),
    due DateTime64(9, 'UTC'),
    draft LowCardinality(Nullable(String)),
    outcome Nullable(String),
    cost_usd Nullable(Float64),
    eval_trace_id Nullable(String),
    stalled Bool
)
ENGINE = ReplacingMergeTree(attempts)
ORDER BY (project, evaluator, job_id, window, subject_id, revision)
TTL toDateTime(due) + toIntervalDay(if(job_id = '', 1, 30)) DELETE WHERE state = 'done'
SETTINGS index_granularity = 1024, $SETTINGS;

CREATE TABLE IF NOT EXISTS memos (
    project LowCardinality(String),
    key String,
    subject_id String,
    value String CODEC(ZSTD(1)),
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (project, key)
TTL stored_at + INTERVAL 90 DAY
SETTINGS index_granularity = 256, $SETTINGS;

CREATE TABLE IF NOT EXISTS spending (
    project LowCardinality(String),
    evaluator LowCardinality(String),
    day LowCardinality(String),
    spender String,
    version Int64,
    cost_usd Float64,
    calls Int64
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, day, evaluator, spender)
SETTINGS index_granularity = 256, $SETTINGS;

CREATE TABLE IF NOT EXISTS explanations (
    project LowCardinality(String),
    cluster_id String,
    at DateTime64(9, 'UTC'),
    explanation String
)
ENGINE = ReplacingMergeTree(at)
ORDER BY (project, cluster_id)
SETTINGS index_granularity = 256, $SETTINGS;
