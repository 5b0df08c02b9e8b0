"""Measure the report and the viewer on 100,000 trials. Run with `make bench-report`; it needs chromium."""

import html
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from playwright.sync_api import sync_playwright

import nofluke
from nofluke import Case, Suite, ToolCall, Trace, checks
from nofluke.reports.exports import export
from nofluke.viewer.server import serving
from nofluke.workflows.results import open_results

SHAPES = ((100, 1000), (5000, 20), (100_000, 1))  # Cases, and trials of each.
MOST_MB, MOST_SECONDS = 10, 2
OPENER = build_opener(ProxyHandler({}), HTTPCookieProcessor())  # The first page sets the token's cookie.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


async def agent(question: str) -> Trace:
    """Simulated: three tool calls and a paragraph, about 1 kB in all. One answer in ten is wrong."""
    dice = random.Random(nofluke.current().seed)
    order = {"id": dice.randrange(10**6), "lines": [{"item": f"item {n}", "price": n} for n in range(4)]}
    calls = [ToolCall(name, {"question": question}, order) for name in ("search", "read_order", "refund")]
    decision = "refunded" if dice.random() < 0.9 else "refused"
    return Trace(
        output=f"Order {order['id']} is {decision}. " + "Thank you for writing. " * 8, tool_calls=calls
    )


def opening_seconds(report: Path) -> list[tuple[float, float]]:
    """Open the report five times, and return the wall and CPU seconds until each was drawn."""
    with sync_playwright() as playwright:
        browser, times = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET), []
        for _ in range(5):
            page = browser.new_page()
            meter = page.context.new_cdp_session(page)
            meter.send("Performance.enable")
            started = time.perf_counter()
            page.goto(report.as_uri())
            page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
            clock = time.perf_counter() - started
            used = {one["name"]: one["value"] for one in meter.send("Performance.getMetrics")["metrics"]}
            times.append((clock, used["ProcessTime"]))
            page.close()
    return times


def pages(address: str | None, times: list[float]) -> Iterator[str]:
    """Yield the page at the address, and each that Next leads to."""
    while address:
        started = time.perf_counter()
        text = OPENER.open(address).read().decode()
        times.append(time.perf_counter() - started)
        yield text
        following = re.search(r'rel="next"[^>]* href="([^"#]+)', text)
        address = following and urljoin(address, html.unescape(following[1]))


def walk(store: Path, *, traces: bool) -> tuple[int, int, list[float]]:
    """Count the cases and traces that the viewer's links lead to, and time each page."""
    times: list[float] = []
    with serving(store, 0, "latest") as address:
        cases = {
            link for text in pages(address, times) for link in re.findall(r'"what"><a href="(.+?)"', text)
        }
        trials = {
            trial
            for link in (cases if traces else ())
            for text in pages(urljoin(address, link), times)
            for trial in re.findall(r'class="card trial" id="(.+?)"', text)
        }
    return len(cases), len(trials), times


def measure(folder: Path, cases: int, trials: int) -> bool:
    store, report = folder / f"{cases}.db", folder / f"{cases}.html"
    listed = [Case(id=f"case-{n}", input=f"Refund order {n}.", tags=[f"tag-{n % 10}"]) for n in range(cases)]
    graded = [checks.Contains("refunded"), checks.Called("read_order")]
    nofluke.run(Suite(agent=agent, trials=trials, checks=graded, cases=listed), seed=1, store=store)
    started = time.perf_counter()
    with open_results("latest", store) as results:
        export(results, [report])
    writing, size = time.perf_counter() - started, report.stat().st_size / 1e6
    opening, cpu = zip(*opening_seconds(report), strict=True)
    (kept,) = set(re.findall(r"holds ([\d,]+) of the 100,000 traces", report.read_text(encoding="utf-8")))
    print(f"{cases:,} cases x {trials:,} trials")
    print(f"  report: {size:.1f} MB, {kept} traces, written in {writing:.1f} s")
    print(f"  opens in {statistics.median(opening):.2f} s (median of 5), at worst {max(opening):.2f} s")
    print(f"  with {statistics.median(cpu):.2f} s of CPU, at a load average of {os.getloadavg()[0]:.1f}")
    # With one trial a case, that would be 100,000 more pages.
    seen_cases, seen_trials, times = walk(store, traces=trials > 1)
    print(f"  viewer: {seen_cases:,} cases and {seen_trials:,} traces on {len(times):,} pages")
    print(f"  first page {times[0]:.1f} s, median {statistics.median(times) * 1000:.0f} ms", flush=True)
    whole = seen_cases == cases and (trials == 1 or seen_trials == cases * trials)
    return whole and size < MOST_MB and statistics.median(opening) < MOST_SECONDS


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        met = [measure(Path(name), *shape) for shape in SHAPES]
    if not all(met):
        sys.exit(f"missed: under {MOST_MB} MB, open in under {MOST_SECONDS} s, and every page reached")


if __name__ == "__main__":
    main()
