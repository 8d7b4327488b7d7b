"""Stands in for OpenAI on loopback, so that the tutorial needs no key. It looks an order up, then refunds it."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLAN = ("get_order", "issue_refund")


def reply_to(messages):
    order_id = next(re.search(r"K-\d+", each["content"])[0] for each in messages if each["role"] == "user")
    if (done := sum(each["role"] == "tool" for each in messages)) == len(PLAN):
        return {"role": "assistant", "content": f"{order_id} has been refunded."}
    function = {"name": PLAN[done], "arguments": json.dumps({"order_id": order_id})}
    return {"role": "assistant", "tool_calls": [{"id": f"call_{done}", "type": "function", "function": function}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = reply_to(asked["messages"])
        choice = {"index": 0, "message": reply, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
        usage = {"prompt_tokens": len(json.dumps(asked)) // 4, "completion_tokens": len(json.dumps(reply)) // 4}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps({"id": "toy", "model": asked["model"], "choices": [choice], "usage": usage}).encode()
        )

    def log_message(self, *_):
        pass


def server(port=0):
    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    server(4400).serve_forever()
