-- The API writes both tables. They have no partitions, because a correction changes a row's time.

CREATE TABLE IF NOT EXISTS feedback (
    project LowCardinality(String),
    id String,
    version Int64,
    deleted UInt8,
    at DateTime64(9, 'UTC'),
    subject_type LowCardinality(String),
    subject_id String,
    span_id Nullable(String),
    name LowCardinality(String),
    source LowCardinality(String),
    author Nullable(String),
    kind LowCardinality(String),
    number Nullable(Float64),
    text Nullable(String) CODEC(ZSTD(1)),
    comment Nullable(String) CODEC(ZSTD(1)),
    passed Nullable(Bool),
    correctness Nullable(Int8),
    helpfulness Nullable(Int8),
    efficiency Nullable(Int8),
    safety Nullable(Int8),
    INDEX subject_id subject_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version, deleted)
ORDER BY (project, id)
SETTINGS index_granularity = 1024, $SETTINGS;

CREATE TABLE IF NOT EXISTS queue_items (
    project LowCardinality(String),
    queue LowCardinality(String),
    subject_id String,
    version Int64,
    added_at DateTime64(9, 'UTC'),
    rule LowCardinality(Nullable(String)),
    state LowCardinality(String),
    removed Bool,
    reviewer LowCardinality(Nullable(String)),
    reviewed_at Nullable(DateTime64(9, 'UTC'))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (project, queue, subject_id)
SETTINGS index_granularity = 1024, $SETTINGS;
