"""Reviewing, in a real browser."""

import random
import time

from playwright.sync_api import expect

from tests.support.spans import MS, Run, said
from tests.support.waiting import eventually
from tests.web.traffic import ATTACK, turn


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_a_queue_is_worked_through_by_keyboard(own, page, visit):
    rng, began = random.Random(0), time.time_ns() - 60_000 * MS
    first = turn(rng, began, "1.4.0", "issue_refund", error="The gateway timed out")
    second, third = turn(rng, began + MS, "1.4.0", "get_order"), Run(began=began + 2 * MS)
    third.chat(prompt=[said("user", ATTACK)], reply=said("assistant", "No."))
    third.root()
    own.send_runs(first, second, third)
    own.post("score-types", json={"id": "mood", "kind": "categorical", "categories": ["calm", "angry"]})
    own.post("review-queues", json={"id": "q", "scores": ["mood"], "rules": [{"since": "2000-01-01"}]})
    eventually(lambda: own.json("review-queues/q")["progress"]["total"] == 3)

    def shows(run):
        expect(page.locator("review-desk")).to_have_attribute("data-item", run.id)

    visit(own, "/review/queues/q/desk?reviewer=reviewer-1")
    expect(page.locator(".tool-call")).to_contain_text("The gateway timed out")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_have_text("Rate it first, or skip it.")
    press(page, "t")
    expect(page.get_by_role("tree")).to_be_visible()
    expect(page.get_by_text("tool_success", exact=True).locator("visible=true")).to_have_count(0)
    press(page, "Escape r")
    expect(page.locator(".others").get_by_text("tool_success")).to_be_visible()

    press(page, "1 4 Backspace 2 ArrowDown 5 f 2 n")
    page.keyboard.type("skips 1 step")
    press(page, "Control+Enter")
    shows(second)
    press(page, "s")
    shows(third)
    expect(page.locator(".reading")).to_contain_text(ATTACK)
    press(page, "b")
    shows(second)
    press(page, "b")
    shows(first)
    expect(page.get_by_label("Note")).to_have_value("skips 1 step")
    press(page, "3 Enter")
    shows(third)
    press(page, "p Enter")
    expect(page.get_by_text("Nothing is left to review")).to_be_visible()

    passed, rated = own.items("labels", reviewer="reviewer-1")
    fields = ("correctness", "helpfulness", "efficiency", "safety", "passed", "note")
    assert [rated[each] for each in fields] == [3, 2, None, 5, False, "skips 1 step"]
    assert (passed["subject_id"], passed["passed"]) == (third.id, True)
    assert [each["value"] for each in own.items("feedback", name="mood")] == ["angry"]
    assert own.json("review-queues/q")["progress"] == {"total": 3, "open": 0, "done": 2, "skipped": 1}


def test_a_trace_is_labelled_and_queued_and_calibration_leads_to_more_pairs(own, page, visit):
    rng, began = random.Random(0), time.time_ns() - 60_000 * MS
    runs = [turn(rng, began, "1.4.0", "get_order", error="No such order" if each < 2 else None) for each in range(6)]
    own.send_runs(*runs)
    own.post("feedback", json={"trace_id": runs[0].id, "name": ATTACK, "value": ATTACK, "source": "end_user"})
    for run in runs[1:5]:
        own.post("labels", json={"trace_id": run.id, "passed": run is not runs[1]}).raise_for_status()

    visit(own, "/review/new")
    page.get_by_label("Id", exact=True).fill("q")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_text("No items yet")).to_be_visible()
    own.until("stats", traces=6, conversations=6)

    visit(own, f"/review/panel?subject_id={runs[0].id}")
    page.get_by_label("Correctness").get_by_text("4").click()
    page.get_by_role("button", name="Save the label").click()
    expect(page.locator(".entries li")).to_contain_text(["reward 0.75", ATTACK])
    page.get_by_role("button", name="Add to the queue").click()
    expect(page.get_by_text("Added to q")).to_be_visible()

    visit(own, "/evaluators/tool_success/calibration")
    expect(page.locator(".figure", has_text="False-fail rate")).to_contain_text("25%")
    expect(page.get_by_label("Disagreements")).to_contain_text("No such order")
    page.get_by_role("button", name="Gather pairs").click()
    expect(page.get_by_role("radiogroup")).to_have_accessible_name("tool_success")
    expect(page.get_by_text("6 left")).to_be_visible()
