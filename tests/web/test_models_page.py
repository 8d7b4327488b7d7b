from playwright.sync_api import expect

from tests.support.model_server import ModelServer, Status, in_turn

KEY = "sk-test-0123456789abcdefghij"


def test_a_provider_is_added_checked_and_changed(page, visit, own):
    visit(own, "/models")
    drawer = page.locator("#drawer")

    with ModelServer(in_turn(Status(401), "OK")) as remote:
        page.get_by_role("link", name="OpenAI-compatible URL").click()
        for label, text in {"Base url": remote.url, "Key": KEY, "Model": "small"}.items():
            drawer.get_by_label(label, exact=True).fill(text)
        drawer.get_by_role("button", name="Try and add").click()
        expect(drawer.get_by_role("alert")).to_contain_text("Check the key")
        assert "400" in page.errors.pop()
        drawer.get_by_role("button", name="Try and add").click()
        expect(page.get_by_role("button", name="Add the quality judge")).to_be_visible()

        page.get_by_role("link", name="local", exact=True).click()
        drawer.get_by_role("button", name="Check").click()
        expect(drawer.get_by_role("status")).to_contain_text("small answered")
        drawer.get_by_label("Concurrency").fill("77")
        drawer.get_by_role("button", name="Save").click()
        expect(page.locator("#providers")).to_contain_text("77")

        page.get_by_role("link", name="default", exact=True).click()
        drawer.get_by_label("Name").fill("large")
        drawer.get_by_role("button", name="Save").click()
        expect(page.locator("#models")).to_contain_text("large")

    assert (remote.asked[-1].model, remote.asked[-1].key) == ("large", KEY)
