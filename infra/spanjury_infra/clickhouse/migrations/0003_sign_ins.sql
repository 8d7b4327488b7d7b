CREATE TABLE IF NOT EXISTS sign_ins (
    digest String,
    version Int64,
    is_link Bool,
    expires_at DateTime64(9, 'UTC'),
    projects Array(String),
    key_ids Array(String)
)
ENGINE = ReplacingMergeTree(version)
ORDER BY digest
TTL toDateTime(expires_at) + INTERVAL 1 DAY
SETTINGS index_granularity = 256, $SETTINGS;
