// Sends one run through the exporter that the argument names, set up by OTEL_*, and prints its trace id.
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${process.argv[2]}`);

const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
const attributes = {
  "gen_ai.request.model": "gpt-4o",
  "gen_ai.usage.input_tokens": 120,
  "gen_ai.usage.output_tokens": 30,
  cut: "parcel 📦".slice(0, -1),
};
const span = provider.getTracer("tests").startSpan("chat", { attributes });
span.end();
provider.shutdown().then(() => console.log(span.spanContext().traceId));
