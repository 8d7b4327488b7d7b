"""How commands reach a server."""

import httpx


class CommandError(Exception):
    """Ends a command with one plain line."""


def connect(url: str, key: str) -> httpx.Client:
    # A verdict stream sends a comment every 15 s.
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=httpx.Timeout(60, connect=10))


def refusal(response: httpx.Response) -> CommandError:
    said = "".join(filter(str.isprintable, response.read().decode(errors="ignore")))
    return CommandError(f"{response.url.copy_with(query=None)} answered {response.status_code}: {said[:500]}")
