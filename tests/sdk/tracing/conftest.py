"""A fresh SDK for each test, and a server that receives what it sends."""

import threading

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import spanjury_sdk as sj
from spanjury_sdk.tracing import safety
from spanjury_sdk.tracing.settings import Settings, State
from tests.sdk.tracing.receiver import Receiver


@pytest.fixture(autouse=True)
def fresh_sdk(monkeypatch):
    for name, value in {"initialized": False, "settings": Settings(), "provider": None, "tracer": State.tracer}.items():
        monkeypatch.setattr(State, name, value)
    for name in ("SPANJURY_URL", "SPANJURY_API_KEY", "SPANJURY_ENV", "GITHUB_EVENT_PATH", "GITHUB_SHA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(safety, "_said", set())
    sj.flush()


@pytest.fixture
def provider():
    return TracerProvider(resource=Resource({"deployment.environment.name": "production"}), shutdown_on_exit=False)


@pytest.fixture
def sent(provider):
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        sj.init(url=receiver.url, api_key="key", tracer_provider=provider, instrument=False)
        yield receiver
        receiver.answering.set()
        sj.flush()
        receiver.shutdown()
