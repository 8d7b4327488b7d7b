import pytest

from spanjury_infra.secrets import Vault, VaultLocked, secret_in_file


def test_a_text_opens_only_with_its_secret_and_for_its_purpose():
    vault = Vault("a" * 32)
    sealed = vault.seal("sk-key", ["shop", "openai"])

    assert Vault("a" * 32).unseal(sealed, ["shop", "openai"]) == "sk-key"
    assert sealed != vault.seal("sk-key", ["shop", "openai"])
    for other, purpose in ((Vault("b" * 32), ["shop", "openai"]), (vault, ["sho", "popenai"])):
        with pytest.raises(VaultLocked, match="cannot be decrypted"):
            other.unseal(sealed, purpose)


def test_nothing_is_sealed_without_a_secret():
    with pytest.raises(VaultLocked, match="Set SPANJURY_SECRET_KEY"):
        Vault().seal("sk-key", ["shop"])


def test_the_secrets_file_is_made_once_for_its_owner_alone(tmp_path):
    secret = secret_in_file(tmp_path / "one")

    assert secret_in_file(tmp_path / "one") == secret != secret_in_file(tmp_path / "two")
    assert len(secret) >= 32
    assert (tmp_path / "one").stat().st_mode & 0o777 == 0o600
