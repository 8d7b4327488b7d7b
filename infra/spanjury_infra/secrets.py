"""Encrypts what users entrust to the configuration, which is kept for ever."""

import base64
import hmac
import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from spanjury_infra.errors import SetupError

_NONCE_BYTES = 12


class VaultLocked(Exception):
    """This process lacks the secret that is needed. The message says how to mend that."""


class Vault:
    """AES-256-GCM. A text opens only for the purpose that it was sealed for, such as a project and a URL."""

    def __init__(self, secret: str | None = None) -> None:
        self._key = hmac.digest(secret.encode(), b"spanjury vault", "sha256") if secret else None

    def seal(self, text: str, purpose: Sequence[str]) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._cipher().encrypt(nonce, text.encode(), json.dumps(purpose).encode())
        return base64.b64encode(nonce + sealed).decode()

    def unseal(self, sealed: str, purpose: Sequence[str]) -> str:
        raw = base64.b64decode(sealed)
        try:
            return self._cipher().decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], json.dumps(purpose).encode()).decode()
        except InvalidTag as error:
            raise VaultLocked(
                "The stored key cannot be decrypted. Enter it again, or restore SPANJURY_SECRET_KEY or the data "
                "directory's secret.key as it was."
            ) from error

    def _cipher(self) -> AESGCM:
        if not self._key:
            raise VaultLocked(
                "Keys are stored encrypted, and this process has no secret for that. Set SPANJURY_SECRET_KEY to the "
                "same random text, of 32 characters or more, for the API and every worker."
            )
        return AESGCM(self._key)


def secret_in_file(file: Path) -> str:
    """The file is made at the first call, for its owner alone."""
    try:
        if not file.exists() or not file.stat().st_size:
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "w") as made:
                made.write(secrets.token_urlsafe(32))
                made.flush()
                os.fsync(made.fileno())
        return file.read_text(errors="replace").strip()
    except OSError as error:
        raise SetupError(f"{file} cannot hold the secret that encrypts keys: {error.strerror}.") from error
