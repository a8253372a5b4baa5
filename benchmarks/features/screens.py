"""A visit to the web UI, from a click or a followed link until its result is on the screen."""

from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.features.clock import Cost, cost
from tests.web.browser import PATIENCE_MS

# Resolves at the end of the first frame in which the element is there, with the time by the wall clock.
SHOWN = f"""([selector, text = ""]) => new Promise((resolve, reject) => {{
    const pattern = new RegExp(text);
    const look = () => [...document.querySelectorAll(selector)].some(each => pattern.test(each.textContent))
        ? setTimeout(() => resolve(Date.now() / 1000))
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
    setTimeout(() => reject(`No ${{selector}} in: ${{document.body.innerText}}`), {PATIENCE_MS});
}})"""
GO_TO = "path => (history.pushState(null, '', path), dispatchEvent(new PopStateEvent('popstate')), Date.now() / 1000)"
# The floor: a page with no code of ours asks the server, and shows the answer.
_BARE = "fetch('/api/me').then(answer => answer.text()).then(text => document.body.innerHTML = `<pre>${text}</pre>`)"
# An element to click, or one with the text to type or the files to choose.
Step = str | tuple[str, str | Path]


def button(text: str) -> str:
    return f':is(button, a):has-text("{text}") >> nth=-1'


def chart(points: int, runs: int = 1) -> str:
    return f'[aria-label*=": {points:,} points of {runs} run"] canvas'


@dataclass
class Screen:
    """With no steps, the way to `path` is timed. With steps, which begin there, the last of them is.

    It ends when an element matches `shown` and its text matches `text`. Without `shown`, it ends with a download.
    """

    path: str
    shown: str | None = None
    steps: tuple[Step, ...] = ()
    text: str = ""

    def cost(self, page: Page) -> Cost:
        # Loading anew empties the web UI's cache.
        page.goto(self.path if self.steps else "/nowhere")
        page.locator("h1").wait_for()
        for step in self.steps[:-1]:
            _take(page, step)
        if self.steps:
            page.locator(last if isinstance(last := self.steps[-1], str) else last[0]).wait_for(state="attached")
        try:
            return cost(lambda: self._finish(page), before=lambda: page.evaluate("new Promise(requestIdleCallback)"))
        finally:
            page.goto("about:blank")

    def _finish(self, page: Page) -> None:
        if self.shown is None:
            with page.expect_download() as download:
                _take(page, self.steps[-1])
            download.value.path()
            return
        if self.steps:
            _take(page, self.steps[-1])
        else:
            page.evaluate(GO_TO, self.path)
        page.evaluate(SHOWN, [self.shown, self.text])


def bare_page(page: Page) -> Cost:
    def load() -> None:
        page.goto("/api/me")
        page.evaluate(_BARE)
        page.evaluate(SHOWN, ["pre"])

    return cost(load, rounds=3)


def _take(page: Page, step: Step) -> None:
    if isinstance(step, str):
        # Playwright's own click first waits for frames in which nothing moves.
        page.locator(step).dispatch_event("click")
    elif isinstance(step[1], Path):
        page.locator(step[0]).set_input_files(step[1])
    else:
        page.locator(step[0]).fill(step[1])
