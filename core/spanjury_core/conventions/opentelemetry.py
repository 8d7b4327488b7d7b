"""OpenTelemetry's general semantic conventions, which every stack shares."""

from spanjury_core.conventions.table import Convention, Fact

OPENTELEMETRY = Convention(
    facts={
        Fact.SERVICE: ("service.name",),
        Fact.ENV: ("deployment.environment.name", "deployment.environment"),
        Fact.RELEASE: ("service.version", "vcs.ref.head.revision"),
        Fact.CONVERSATION_ID: ("session.id",),
        Fact.USER_ID: ("user.id", "enduser.id"),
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
