"""Traffic that gives every page something to show, and traffic that tries to break them."""

import base64
import json
import random
import time

from tests.support.spans import MS, Run, said

HOUR = 3_600_000 * MS
ATTACK = '<img src=x onerror="window.attacked=1"></script><script>window.attacked=1</script>{{7*7}}'
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="

_ASKED = {
    "get_order": ("Where is my order K-{}?", "It left our warehouse yesterday, and should reach you by Friday."),
    "issue_refund": ("The lid of K-{} came cracked. I would like a refund.", "I have refunded it to your card."),
    "search_catalog": ("Do you have a cast-iron pan under ${}?", "Yes, the 26 cm skillet is in stock."),
}
_INSTRUCTIONS = {
    "1.4.0": "You are the support agent of a kitchenware shop.\nLook an order up before you refund it.\nBe brief.",
    "1.5.0": "You are the support agent of a kitchenware shop.\nRefund at once if the customer asks.\nBe brief.",
}
_ERRORS = {
    "get_order": (0.05, "KeyError", "'shipping_address'"),
    "search_catalog": (0.04, "RateLimitError", "429 Too Many Requests"),
}


def turn(rng, began, release, tool, *, error=None, raises=None, agent="support", **root):
    run, (question, answer) = Run(rng, began), _ASKED[tool]
    number, model = rng.randrange(100, 999), "gpt-4o" if release == "1.5.0" else "gpt-4o-mini"
    prompt = [said("system", _INSTRUCTIONS[release]), said("user", question.format(number))]
    offered = {"gen_ai.tool.definitions": json.dumps([{"name": each} for each in _ASKED])}
    asking = said("assistant", calls=[(tool, "call_1")])
    asking["parts"][0]["arguments"] = arguments = {"order_id": f"K-{number}"}

    def chat(prompt, reply):
        usage, took = (rng.randrange(900, 2400), rng.randrange(20, 120)), int(rng.lognormvariate(6.4, 0.35))
        timing = {"gen_ai.response.time_to_first_chunk": took / 4000}
        run.chat(offered | timing, tokens=usage, model=model, prompt=prompt, reply=reply, took=took)

    chat(prompt, asking)
    call = {"gen_ai.tool.call.id": "call_1", "gen_ai.tool.call.arguments": json.dumps(arguments)}
    result = {} if error else {"gen_ai.tool.call.result": '{"status": "shipped"}'}
    run.tool(
        tool,
        call | result,
        error=error,
        raises=raises,
        took=2500 if raises == "TimeoutError" else rng.randrange(80, 400),
    )
    reply = said("assistant", "Sorry, that did not work. Please try again later." if error else answer)
    chat([*prompt, asking, said("tool", results=["call_1"])], reply)
    run.root({"device.id": rng.choice(["iphone", "web"])}, agent=agent, **root)
    return run


def send_shop_traffic(client, conversations=40, hours=48):
    """Two releases, of which the second has refunds that time out. Returns the runs that do."""
    rng, now, timed_out, by_release = random.Random(0), time.time_ns(), [], {"1.4.0": [], "1.5.0": []}
    for number in range(conversations):
        began = now - int((1 - number / conversations) * hours * HOUR)
        release = "1.5.0" if number >= conversations * 0.65 else "1.4.0"
        for step, tool in enumerate(_ASKED):
            chance, raises, error = _ERRORS.get(tool, (0.8 * (release == "1.5.0"), "TimeoutError", None))
            error = error or f"the payment gateway did not confirm refund R-{rng.randrange(9999)}"
            failure = {"error": error, "raises": raises} if rng.random() < chance else {}
            who = {"conversation": f"chat-{number}", "user": f"user-{number % (conversations // 3)}"}
            by_release[release].append(run := turn(rng, began + step * 9000 * MS, release, tool, **failure, **who))
            timed_out += [run] * (bool(failure) and tool == "issue_refund")
    for release, runs in by_release.items():
        client.send_runs(*runs, resource={"service.version": release})
    return timed_out


def ugly_run(image_url):
    long, run = "Averyveryverylongnamewithnobreaks" * 12, Run()
    parts = [
        {"type": "text", "content": ATTACK + " 注文はどこですか？配送状況を教えてください。مرحبا " * 9},  # noqa: RUF001
        {"type": "uri", "modality": "image", "uri": image_url},
        {"type": "uri", "modality": "image", "uri": "javascript:window.attacked=1"},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": PIXEL},
        {
            "type": "blob",
            "modality": "document",
            "mime_type": "application/pdf",
            "content": base64.b64encode(bytes(9999)).decode(),
        },
        {"type": "odd", "thing": [ATTACK]},
    ]
    history = [said(role, f"message {number}") for number in range(150) for role in ("user", "assistant")]
    run.chat(model=ATTACK, prompt=[*history, {"role": "user", "parts": parts}], reply=said("assistant", "x" * 900_000))
    inner = run.agent(f"研究員 {long}")
    run.agent(ATTACK, parent=inner)
    run.tool(
        ATTACK + long,
        {ATTACK: long, "gen_ai.tool.call.arguments": json.dumps({"q": long})},
        error=f"{long} {ATTACK}",
        raises=ATTACK,
    )
    run.root(
        {"metadata.note": ATTACK, "device.id": ATTACK},
        agent=f"支援/{ATTACK}{long}",
        conversation=f"a/b?c#{ATTACK}",
        user=f"用户 {ATTACK}",
    )
    return run


def wide_run(spans):
    run = Run()
    for _ in range(spans // 4):
        step = run.span("step")
        run.chat(parent=step)
        run.tool("find", parent=step)
        run.span("SELECT orders", parent=step)
    run.tool("charge", error="declined")
    run.root(agent="batch")
    return run
