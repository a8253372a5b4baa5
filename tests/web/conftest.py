import pytest
from playwright.sync_api import expect

from tests.web.browser import PATIENCE_MS, chromium, new_context

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def complaints():
    """The console's errors. A test that causes some on purpose takes them out."""
    return []


@pytest.fixture
def page(browser, shared_lab, complaints):
    """Signed in. The test fails if any tab logs an error or asks another host for anything."""
    with new_context(browser, shared_lab) as context:
        ours = (shared_lab.url, "blob:", "data:")
        context.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        context.on("request", lambda request: request.url.startswith(ours) or complaints.append(request.url))
        yield context.new_page()
        assert not complaints
