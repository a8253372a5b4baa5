"""A real browser that calls nobody but the server under test."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.lab import REPOSITORY

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# This list takes the place of Playwright's, so it repeats what of that keeps the browser quiet and steady.
_FEATURES_OFF = [
    *("AimEnabled", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints"),
    *("PreconnectToSearch", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose"),
    # Two hidden pages for the address bar of each window, which cost half a second in every test.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
]
_AXE = REPOSITORY / "web/node_modules/axe-core/axe.min.js"
# Only ends a test that is stuck.
PATIENCE_MS = 120_000


@contextmanager
def chromium():
    """The machine's own, or else Playwright's."""
    with sync_playwright() as playwright:
        path = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
        options = [*_QUIET, "--disable-gpu", f"--disable-features={','.join(_FEATURES_OFF)}"]
        yield playwright.chromium.launch(executable_path=path, args=options)


def new_context(browser, lab, signed_in=True, **options):
    options = {"viewport": {"width": 1360, "height": 900}, "reduced_motion": "reduce", **options}
    context = browser.new_context(base_url=lab.url, **options)
    context.set_default_timeout(PATIENCE_MS)
    if signed_in:
        link = context.request.post("/api/links", headers={"Authorization": f"Bearer {lab.token}"}).json()
        context.request.get(link["path"], max_redirects=0)
    return context


# Counts the requests under way, so that a test can tell when a view has all that it asked for.
_COUNTING = """{
    const send = fetch;
    window.asking = 0;
    window.fetch = async (...request) => {
        window.asking++;
        try {
            const answer = await send(...request);
            await answer.clone().blob();
            return answer;
        } finally {
            window.asking--;
        }
    };
}"""
_SETTLED = """async () => {
    for (let calm = 0; calm < 3; ) {
        await new Promise((resolve) => setTimeout(() => requestIdleCallback(resolve, {timeout: 500}), 15));
        // A chart loads only once it is in sight.
        const all = [...document.querySelectorAll("[aria-label=Loading]")].map((each) => each.getBoundingClientRect());
        calm = window.asking || all.some(({top, bottom}) => top < innerHeight && bottom > 0) ? 0 : calm + 1;
    }
}"""


def tour(page, paths):
    """Yields each path once its view has loaded. It goes there as Back does, which is quicker than loading the page."""
    page.add_init_script(_COUNTING)
    page.goto("/nowhere")
    for path in paths:
        page.evaluate("path => (history.pushState(null, '', path), dispatchEvent(new PopStateEvent('popstate')))", path)
        settle(page)
        yield path


def settle(page):
    """On a tour: waits until nothing is being fetched or drawn."""
    page.evaluate(_SETTLED)


def serious_findings(page):
    """What axe holds against the page as it stands, once it has loaded."""
    page.locator("h1").wait_for()
    page.wait_for_function("() => !document.querySelector('main > * > [aria-label=Loading]')")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE.read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(results => results.violations)")
    return [
        f"{each['id']}: {node['html'][:200]} {node['failureSummary']}"
        for each in violations
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"]
    ]
