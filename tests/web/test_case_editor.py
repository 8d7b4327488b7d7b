from playwright.sync_api import expect

from tests.support.spans import answered


def test_a_draft_becomes_active_in_the_editor(own, page, visit):
    own.send_runs(run := answered("It is in Lyon.", tool="find_parcel"))
    own.graded(run)
    case = own.post("cases", json={"trace_id": run.id}).json()
    visit(own, f"/cases/{case['id']}")
    expect(page.locator("#draft")).to_contain_text("passes every assertion")

    page.get_by_label("Add an assertion").select_option("trajectory")
    added = page.locator(".assertion").last
    added.get_by_label("Mode").select_option(label="strict")
    expect(added.locator("summary")).to_contain_text("Pass calls the recorded tools (strict)")
    added.get_by_label("Tools").fill("<b>ask</b>")
    expect(added.locator("summary")).to_contain_text("Missing calls: <b>ask</b>.")
    expect(page.locator("#draft")).to_be_hidden()
    page.locator("#assertions").get_by_role("button", name="Save").click()

    expect(page.locator("#state")).to_have_text("Active")
    added = {"kind": "trajectory", "mode": "strict", "tools": ["<b>ask</b>"]}
    assert own.json(f"cases/{case['id']}")["assertions"] == [*case["assertions"], added]
