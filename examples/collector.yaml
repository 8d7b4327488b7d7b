# An OpenTelemetry Collector that sends to Spanjury beside the backend that you have.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_GRPC:-127.0.0.1:14317}
      http:
        endpoint: ${env:LISTEN_HTTP:-127.0.0.1:14318}

exporters:
  otlp_http/existing:
    endpoint: ${env:EXISTING_BACKEND}
  otlp_http/spanjury:
    endpoint: ${env:SPANJURY_URL:-http://127.0.0.1:4318}
    headers:
      Authorization: Bearer ${env:SPANJURY_API_KEY}
    compression: zstd

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http/existing, otlp_http/spanjury]
    # Some instrumentations send prompts and replies as log records.
    logs:
      receivers: [otlp]
      exporters: [otlp_http/existing, otlp_http/spanjury]
