"""Times `spanjury-ci replay` over cases of the tutorial's agent, from its start to its exit."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.pipeline import KEY, running, wait_for

EXAMPLES = Path(__file__).parents[1] / "examples"
CUSTOMERS = "(40, 250, 90, 310, 120, 480)"


def measure(count):
    sys.path.insert(0, str(EXAMPLES))
    from story import Story

    with running() as server, TemporaryDirectory() as home:
        url, folder = str(server.http.base_url).rstrip("/"), Path(home)
        api = httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {KEY}"}, timeout=60)
        story = Story(api, url, KEY, folder)
        story.mend(CUSTOMERS, f"range(201, {201 + count})")
        story.serve_customers()
        wait_for(lambda: server.has({"fail": count}), 0.5)
        traces, began = api.get("traces", params={"limit": count}).json()["items"], time.monotonic()
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(lambda each: api.post("cases", json={"trace_id": each["trace_id"]}).raise_for_status(), traces)
            )
        print(f"promoted {count} cases in {time.monotonic() - began:.1f} s")
        for name, edit, code in (("red", story.revert, 1), ("green", story.mend, 0)):
            edit()
            began, gated = time.monotonic(), story.gate(name)
            assert gated.returncode == code, gated.stdout
            print(f"{name}: replayed and gated in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    measure(parser.parse_args().cases)
