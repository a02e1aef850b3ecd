"""`ui` on a dataset, in Chromium: from an action until the page has drawn all of its answers.

The goals are for a dataset made from 5 GB, so run it with `--megabytes 5000`. It needs `chromium` on PATH.
"""

import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

import logs
from harness.browser import Ui, chromium, settle
from playwright.sync_api import Browser, Page
from timing import Bench

FIRST_VIEW_GOAL, ACTION_GOAL, MEGABYTES_GOAL = 1.0, 0.3, 300

# The page takes the time itself, since the driver's own delays are of the size of the goals.
STOPWATCH = """
window.started = 0;
for (const type of ["click", "pointerup"]) addEventListener(type, () => { window.started = performance.now(); }, true);
new MutationObserver(() => {
  window.seconds = 0;
  if (!document.querySelector("main:has(.panel):not(:has([aria-busy]))")) return;
  const { started } = window;
  requestAnimationFrame(() => setTimeout(() => {
    if (!document.querySelector("[aria-busy]")) window.seconds = (performance.now() - started) / 1000;
  }));
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
"""


def seconds_taken(page: Page) -> float:
    settle(page)
    seconds = float(page.wait_for_function("window.seconds").json_value())
    if failures := page.locator(".failed, .empty").all_inner_texts():
        raise SystemExit(f"the page says: {failures}")
    return seconds


def explore(page: Page, address: str) -> dict[str, float]:
    page.goto(address)
    seconds = {"first view": seconds_taken(page)}
    # Each action starts from all events. Leaving out the fifth caller keeps nearly all of them.
    callers = page.get_by_role("group", name="Caller", exact=True)
    for name, button in {"only the top caller": callers.get_by_role("button", name="Only").first,
                         "without a caller": callers.get_by_role("button", name="Without").last}.items():
        button.click()
        seconds[name] = seconds_taken(page)
        page.locator(".chip").click()
        settle(page)
    chart = page.locator(".chart").bounding_box()
    assert chart
    for share, press in [(0.25, page.mouse.down), (0.75, page.mouse.up)]:
        page.mouse.move(chart["x"] + share * chart["width"], chart["y"] + chart["height"] / 2)
        press()
    seconds["zoom to half"] = seconds_taken(page)
    page.get_by_role("link", name="Older").click()
    seconds["next page"] = seconds_taken(page)
    return seconds


def peak_megabytes(server: Ui) -> float:
    status = Path(f"/proc/{server.child.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def beside(figure: float, goal: float, unit: str) -> str:
    return f"{figure:.0f} {unit}, {'which reaches' if figure < goal else 'short of'} the goal of {goal:.0f} {unit}"


def new_page(browser: Browser) -> Page:
    """A browser is busy for a while after its start, and a user's is open already."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(STOPWATCH)
    time.sleep(3)
    return page


def ui(bench: Bench) -> None:
    for corpus in logs.ALL_CORPORA:
        dataset, times, peaks = bench.dataset_of(corpus), defaultdict(list), []
        os.sync()
        with chromium() as browser:
            for _ in range(bench.runs):
                # Each run has a new server, which has kept nothing yet.
                with Ui(dataset, program=bench.binary) as server, new_page(browser) as page:
                    for name, seconds in explore(page, server.address("view=explore")).items():
                        times[name].append(seconds)
                    peaks.append(peak_megabytes(server))
                    server.stop()
            with Ui(dataset, program=bench.binary) as server, new_page(browser) as page:
                page.goto(server.address())
                incidents = f"{seconds_taken(page):.1f} s, {peak_megabytes(server):.0f} MB"
                page.get_by_role("link", name="Explore", exact=True).click()
                times["first view, after Incidents"].append(seconds_taken(page))
                server.stop()
        for name, all_seconds in times.items():
            goal = FIRST_VIEW_GOAL if name.startswith("first view") else ACTION_GOAL
            print(f"ui {corpus}: {name}:", beside(1e3 * statistics.median(all_seconds), 1e3 * goal, "ms"))
        print(f"ui {corpus}: memory of Explore:", beside(max(peaks), MEGABYTES_GOAL, "MB"))
        print(f"ui {corpus}: incidents: {incidents}", flush=True)
