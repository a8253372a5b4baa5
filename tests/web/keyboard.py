"""Goes through a screen with the Tab key, and finds what a person without a mouse would miss."""

from pathlib import Path

_WATCHER = Path(__file__).with_suffix(".js").read_text()


def keyboard_faults(page, within="main"):
    """What Tab does not reach, reaches out of order or without a ring in sight, changes on its way, or cannot leave.

    It makes one round of the part that the selector `within` finds.
    """
    watcher = page.locator(within).evaluate_handle(_WATCHER)
    while not watcher.evaluate("watcher => watcher.isRound"):
        for _ in range(3):
            page.keyboard.press("Tab")
    return watcher.evaluate("watcher => watcher.finish()")
