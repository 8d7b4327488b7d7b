from playwright.sync_api import expect

from tests.support.agent_server import AgentServer, Does


def test_an_endpoint_is_tried_and_a_script_is_written_and_run(page, visit, own):
    visit(own, "/scenarios")

    with AgentServer(lambda heard: Does(f"<b>{heard.message}</b>", tools=("refund",)), exports_to=own) as agent:
        page.get_by_role("link", name="Register an endpoint").click()
        page.get_by_label("Agent", exact=True).fill("support")
        page.get_by_label("Url").fill(agent.url)
        page.get_by_role("button", name="Register").click()
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#trial .bubble")).to_have_text("<b>Hello</b>")

        visit(own, "/scenarios/new/scripted")
        page.get_by_label("Title").fill("A refund")
        page.get_by_label("The user says").fill("Order 7")
        page.get_by_label("Tools").fill("refund\n")
        for message in ("Refund me", "Never mind"):
            page.get_by_role("button", name="Add a turn").click()
            page.keyboard.type(message)
        page.get_by_role("button", name="Remove the turn").last.click()
        page.get_by_role("button", name="Move up").click()
        page.get_by_role("button", name="Create").click()
        page.get_by_role("button", name="Run").click()
        page.goto(own.url + page.get_by_role("link", name="A refund").get_attribute("href"))

        expect(page.locator(".played .turn").last).to_contain_text("<b>Order 7</b>")
        expect(page.locator(".played .turn").last).to_contain_text("It called refund.")

    assert [each.message for each in agent.heard] == ["Hello", "Refund me", "Order 7"]
