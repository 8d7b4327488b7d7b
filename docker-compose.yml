# One machine, with each part in a container of its own. docs/operations.md says how to start it.
name: spanjury

x-spanjury: &spanjury
  build:
    context: .
    dockerfile: infra/Dockerfile
  restart: unless-stopped
  environment:
    SPANJURY_API_KEY: ${SPANJURY_API_KEY:?Set it to a long random text, which becomes the first admin key}
    SPANJURY_SECRET_KEY: ${SPANJURY_SECRET_KEY:?Set it to a random text of 32 characters or more, which encrypts stored keys}
    SPANJURY_ALLOW_OUTBOUND: ${SPANJURY_ALLOW_OUTBOUND:-}
    SPANJURY_KAFKA: kafka:19092
    SPANJURY_CLICKHOUSE: http://spanjury:${CLICKHOUSE_PASSWORD:?Set it to a long random text of letters and digits}@clickhouse:8123/spanjury
    SPANJURY_QDRANT: http://qdrant:6333
    SPANJURY_PUBLIC_URL: ${SPANJURY_PUBLIC_URL:-http://localhost:8000}
  depends_on:
    kafka:
      condition: service_healthy
    clickhouse:
      condition: service_healthy

services:
  gateway:
    <<: *spanjury
    command: [gateway, --host, 0.0.0.0]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]

  worker:
    <<: *spanjury
    command: [worker, --host, 0.0.0.0, --port, "9464"]
    deploy:
      replicas: 2

  api:
    <<: *spanjury
    command: [api, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    # For consumers of the verdicts topic on this machine.
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 15s
      timeout: 15s
      retries: 10

  clickhouse:
    image: clickhouse/clickhouse-server:26.12
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: spanjury
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?Set it to a long random text of letters and digits}
    ports: ["127.0.0.1:8123:8123"]
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./infra/clickhouse.xml:/etc/clickhouse-server/config.d/spanjury.xml:ro
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
      retries: 30

  qdrant:
    image: qdrant/qdrant:v1.21.0
    restart: unless-stopped
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes: ["qdrant:/qdrant/storage"]

volumes:
  kafka:
  clickhouse:
  qdrant:
