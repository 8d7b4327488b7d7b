"""Who may see pages, and what a cookie may do."""

import re
from types import SimpleNamespace

import httpx
import pytest

from spanjury.web.rendering import _TEMPLATES
from tests.support.processes import OWN_PAGE, browser_of
from tests.support.spans import finished


def test_a_cookie_changes_nothing_from_another_site_or_port(own):
    browser = browser_of(own)
    cookie = browser.signed_in.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and own.key not in cookie

    foreign = [
        {},
        {"Origin": "http://["},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ]
    for headers in foreign:
        assert browser.delete("/api/v1/evaluators/latency", headers=headers).status_code == 403
        assert browser.post("/sign-out", headers=headers).status_code == 403
        assert browser.post("/sign-in", data={"key": own.key}, headers=headers).status_code == 403
    assert browser.delete("/api/v1/evaluators/latency", headers={"Origin": own.url}).status_code == 204


@pytest.mark.parametrize("ending", ["sign out", "revoke"])
def test_a_sign_in_that_has_ended_is_worth_nothing_and_its_live_page_stops(own, ending):
    browser = browser_of(own.with_key("read"))
    stolen = httpx.Client(base_url=own.url, cookies=browser.cookies, trust_env=False, timeout=30)

    with stolen.stream("GET", "/traces", headers={"Accept": "text/event-stream"}) as live:
        lines = live.iter_lines()
        assert next(lines).startswith("data:")
        if ending == "sign out":
            browser.post("/sign-out", headers=OWN_PAGE)
        else:
            own.delete(f"keys/{own.json('keys')['items'][1]['id']}")
        own.send_runs(run := finished())
        assert run.id not in "".join(lines)

    assert stolen.get("/traces").status_code == 401


def test_a_link_is_no_cookie_and_signing_in_leads_to_no_other_site(app, own):
    token = re.search(r"token=(\S+)", app.output())[1]
    browser = httpx.Client(base_url=app.url, trust_env=False)

    assert browser.get("/", headers={"Cookie": f"spanjury_sign_in={token}"}).status_code == 401
    assert "has expired" in browser.get("/sign-in?token=wrong").text
    assert "may not read" in browser_of(own.with_key("ingest")).signed_in.text
    for wanted in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        assert browser.get("/sign-in", params={"token": token, "next": wanted}).headers["Location"] == "/"


@pytest.mark.parametrize("address", ["/traces?verdict=maybe", "/traces?cursor=x", "/users?since=soon", "/nowhere"])
def test_a_bad_address_gets_a_page_that_names_the_cause(own, address):
    answer = browser_of(own).get(address)

    assert answer.status_code in (400, 404)
    assert re.search("verdict: Input should|cursor is not|since: Input should|no page at", answer.text)


def test_each_kind_of_score_looks_different():
    show = _TEMPLATES.get_template("parts/ui.html").make_module({"view": None}).score
    base = {"status": "ok", "passed": True, "advisory": False, "value": 1, "label": None, "reason": ""}
    kinds = [{}, {"value": 0.82}, {"passed": False, "value": 0}, {"status": "skipped"}, {"status": "judge_error"}]

    cells = [show(SimpleNamespace(**base | each)) for each in kinds] + [show(None), show(None, True)]

    texts = [re.sub("<[^>]*>", "", cell).strip() for cell in map(str, cells)]
    assert texts == ["pass", "0.82", "fail", "skipped", "judge error", "\u2013", ""]
