import pytest


@pytest.fixture(scope="module")
def mark(tmp_path_factory):
    """The file that any tool's body in `code/` would make."""
    path = tmp_path_factory.mktemp("marks") / "refunded"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARK", str(path))
        patch.setenv("LANGSMITH_TRACING", "false")
        for name in ("OPENAI", "ANTHROPIC"):
            patch.delenv(f"{name}_API_KEY", raising=False)
            patch.delenv(f"{name}_BASE_URL", raising=False)
        yield path
