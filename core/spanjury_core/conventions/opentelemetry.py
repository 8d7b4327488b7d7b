"""OpenTelemetry's general semantic conventions, and the names that people choose for the same things."""

from spanjury_core.conventions.table import Convention, Fact
from spanjury_schemas.words import SpanKind

OPENTELEMETRY = Convention(
    markers={
        **dict.fromkeys(("db.system.name", "db.system"), SpanKind.DATABASE),
        **dict.fromkeys(("http.request.method", "http.method"), SpanKind.HTTP),
        **dict.fromkeys(("log.level", "log.message"), SpanKind.LOG),
        **dict.fromkeys(("code.function.name", "code.function"), SpanKind.FUNCTION),
    },
    facts={
        Fact.SERVICE: ("service.name",),
        Fact.TENANT: ("tenant.id",),
        Fact.ENV: ("deployment.environment.name", "deployment.environment", "environment", "env"),
        Fact.RELEASE: (
            "service.version",
            "vcs.ref.head.revision",
            "vcs.repository.ref.revision",
            "git.commit.sha",
            "git.commit.id",
        ),
        Fact.CONVERSATION_ID: ("session.id", "conversation.id", "session_id", "conversation_id"),
        Fact.USER_ID: ("user.id", "enduser.id", "enduser.pseudo.id", "user_id"),
        Fact.DEVICE_ID: ("device.id", "app.installation.id"),
        Fact.ERROR_TYPE: ("error.type",),
        Fact.EXCEPTION_TYPE: ("exception.type",),
        Fact.EXCEPTION_MESSAGE: ("exception.message",),
    },
    namespaces=(
        *("client.", "cloud.", "code.", "db.", "deployment.", "error.", "exception.", "faas.", "http."),
        *("messaging.", "net.", "network.", "otel.", "rpc.", "server.", "service.", "thread.", "url."),
        "user_agent.",
    ),
    metadata=("metadata.",),
)

# One JSON object, as OpenInference, LangChain and pydantic-ai write it.
METADATA_ATTRIBUTE = "metadata"

METADATA_OBJECT = Convention(
    facts={
        Fact.CONVERSATION_ID: ("metadata:session_id", "metadata:conversation_id", "metadata:thread_id"),
        Fact.USER_ID: ("metadata:user_id",),
        Fact.DEVICE_ID: ("metadata:device_id",),
    }
)
