"""`audit-proc ui`, and Debian's Chromium to look at it."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from . import AUDIT_PROC
from .process import PATIENCE, Environment, Process, Word, run

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
         "--disable-gpu"]


class Ui(Process):
    def __init__(self, *arguments: Word, env: Environment | None = None, program: Word = AUDIT_PROC):
        super().__init__(program, "ui", "--no-open", "--port=0", *arguments, env=env)

    def is_ready(self) -> bool:
        found = re.search(r"^(http://127\.0\.0\.1:\d+)/#token=(\w+)\n", self.output(), re.MULTILINE)
        self.origin, self.token = found.groups() if found else ("", "")
        return found is not None

    def address(self, query: str = "") -> str:
        return f"{self.origin}/?{query}#token={self.token}"


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; run .ci/install"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def settle(page: Page) -> None:
    """Waits until the view is there, and has all its answers."""
    page.wait_for_selector("main:has(.panel):not(:has([aria-busy]))", timeout=PATIENCE * 1000)


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def run_shown(part: Locator, *more: str, env: Environment | None = None, status: int = 0) -> bytes:
    """Runs the command that a part of the page shows, and returns its stdout."""
    program, *arguments = shlex.split(part.locator(".command code").first.text_content() or "")
    assert program == "audit-proc"
    return run(AUDIT_PROC, *arguments, *more, env=env, status=status).stdout


def json_lines(output: bytes) -> list[Any]:
    return [json.loads(line) for line in output.splitlines()]
