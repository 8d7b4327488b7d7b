CREATE TABLE IF NOT EXISTS gates (
    project LowCardinality(String),
    at DateTime64(9, 'UTC'),
    gate_id String,
    version Int64,
    agent LowCardinality(String),
    commit Nullable(String),
    branch Nullable(String),
    pull_request Nullable(Int64),
    sources Array(LowCardinality(String)),
    status LowCardinality(String),
    pass_rate Nullable(Float64),
    summary String CODEC(ZSTD(1)),
    INDEX gate_id gate_id TYPE bloom_filter GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, at, gate_id)
SETTINGS index_granularity = 256, $SETTINGS;

CREATE TABLE IF NOT EXISTS gate_items (
    project LowCardinality(String),
    gate_id String,
    source LowCardinality(String),
    item_id String,
    version Int64,
    item String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, gate_id, source, item_id)
SETTINGS index_granularity = 256, $SETTINGS;

CREATE TABLE IF NOT EXISTS gate_evidence (
    project LowCardinality(String),
    gate_id String,
    source LowCardinality(String),
    item_id String,
    number Int64,
    version Int64,
    evidence String CODEC(ZSTD(1)),
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, gate_id, source, item_id, number)
TTL stored_at + INTERVAL 90 DAY
SETTINGS index_granularity = 64, $SETTINGS;
