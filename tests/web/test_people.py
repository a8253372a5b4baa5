"""Accounts, and every screen as each role and on a phone."""

import re
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from stoker.client import Client
from stoker.runtime.errors import ForbiddenError
from tests.lab import PASSWORD
from tests.web.browser import serious_findings, settle, tour
from tests.web.keyboard import keyboard_faults

OWNER = "somebody.with.a.long.name@department.example.org"
LONG = "convnext_large_finetuned_on_cells_" * 5
NOTES = "Wider than the last.\nSee the log."
SCRIPT = """
import time, stoker
with stoker.init(total_steps=9) as run:
    run.log({"train/loss": 1, "val/" + "long" * 20: 2}, step=1)
    with run.checkpoint(1) as folder:
        (folder / ("weights" * 20)).touch()
    print("printed" * 50)
    while not run.should_stop():
        time.sleep(0.2)
"""


@pytest.fixture(scope="module")
def things(module_lab):
    """A run, a sweep and a dataset of one member's, and the paths of all screens. Nothing else starts."""
    lab, owner = module_lab, module_lab.account(OWNER)
    lab.configure(folders=lab.images("open/pets").parent)
    owner.data_add(f"server:{lab.work}/open/pets")
    lab.write("code/script.py", SCRIPT)
    spec = lab.write("code/spec.yaml", "command: python script.py")
    run = owner.train(spec, name=LONG, python=sys.executable)["id"]
    lab.until(run, lambda each: each["checkpoints"])
    owner.change(run, notes=NOTES, add_tags=["tag" * 30])
    lab.client.drain(lab.client.top()["machines"][0]["name"])
    plain = owner.pause(owner.train({"data": "pets", "name": LONG})["id"])["id"]
    sweep = owner.train({"data": "pets", "name": LONG, "search": {"space": {"seed": [1, 2]}}})["id"]
    tabs = [f"/runs/{run}/{tab}" for tab in ("curves", "hardware", "log", "images", "checkpoints", "details")]
    lists = ["/", "/runs", "/sweeps", "/datasets", "/machines", "/people", "/account", "/new"]
    paths = [*lists, *tabs, f"/runs/{plain}", f"/sweeps/{sweep}", "/datasets/pets", f"/compare?run={run}&run={plain}"]
    return SimpleNamespace(run=run, plain=plain, sweep=sweep, paths=paths)


def become(page, lab, name, role):
    lab.client.user_add(name, PASSWORD, role)
    assert page.request.post("/sign-in", data={"name": name, "password": PASSWORD}).ok


PRESS = "selector => document.querySelectorAll(selector).forEach(each => each.click())"
CHANGES = {"Pause", "Resume", "Cancel", "Delete", "Save", "Tag", "Take runs again", "Add", "Extend"}


@pytest.mark.parametrize(
    ("role", "clones"), [("viewer", ()), ("guest", ("plain", "sweep")), ("member", ("run", "plain", "sweep"))]
)
def test_no_screen_offers_what_the_role_is_refused(page, shared_lab, things, role, clones):
    """Every button is pressed, and a refusal would be an error in the console."""
    become(page, shared_lab, role, role)
    for path in tour(page, things.paths):
        if path == "/runs":
            page.get_by_label("Select all of these runs").check()
            settle(page)
        offered = set(page.locator("main :is(a, button)").all_inner_texts())
        assert not offered & CHANGES, path
        if path.startswith(("/runs/", "/sweeps/")):
            assert ("Clone" in offered) == any(getattr(things, each) in path for each in clones), path
        if role == "viewer":
            assert not page.locator("a[href^='/new']").count(), path
        if path.endswith("details"):
            expect(page.get_by_text(NOTES)).to_be_visible()
        for where in ("main button:not([role=tab])", ":is([role=dialog], [role=menu]) button"):
            page.evaluate(PRESS, where)
            settle(page)


# What sticks out of the window, unless it is in a table or a text that scrolls by itself.
OUT_OF_REACH = """() => [...document.querySelectorAll(":is(header, main) *")]
    .filter((each) => each.checkVisibility() && !each.matches(".skip, .skip *, svg *"))
    .filter((each) => !each.parentElement.closest(".scrolls, pre, .cm-scroller, .clip, [data-truncate]"))
    .filter((each) => each.getBoundingClientRect().left < -0.5 || each.getBoundingClientRect().right > 390.5)
    .map((each) => each.outerHTML.slice(0, 200))"""


def test_no_screen_overflows_on_a_phone(page, shared_lab, things):
    become(page, shared_lab, f"admin.{OWNER}", "admin")
    page.set_viewport_size({"width": 390, "height": 2400})
    for path in tour(page, things.paths):
        assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(OUT_OF_REACH)) == (390, []), path
        if path in ("/", "/machines", "/runs"):
            for owner in page.locator("main").get_by_text(OWNER).all():
                box = owner.bounding_box()
                assert box["x"] < 340 and box["width"] > 50, path


OPENERS = re.compile("^(Columns|Tag|Browse the server|Reset password|Extend|Save train.loss)$")
LAYER = ":is([role=dialog], [role=menu]):focus-within"


def test_the_tab_key_reaches_all_that_a_mouse_does(page, shared_lab, things):
    become(page, shared_lab, "typist", "admin")
    for path in tour(page, things.paths):
        if path == "/":
            assert keyboard_faults(page, ".bar") == []
        if path == "/runs":
            page.get_by_label("Select all of these runs").press("Space")
            page.keyboard.press("Enter")
            expect(page.get_by_role("group", name="Selected runs")).to_be_focused()
            settle(page)
        assert keyboard_faults(page) == [], path
        # Each dialog and menu takes the focus, and Escape gives it back.
        for opener in page.locator("main").get_by_role("button", name=OPENERS).all()[:2]:
            opener.press("Enter")
            expect(page.locator(LAYER)).to_have_count(1)
            page.keyboard.press("Shift+Tab" if page.get_by_role("dialog").count() else "ArrowDown")
            expect(page.locator(LAYER)).to_have_count(1)
            page.keyboard.press("Escape")
            expect(opener).to_be_focused()


def test_an_admin_adds_changes_and_removes_an_account(page, shared_lab, complaints):
    page.goto("/")
    page.get_by_role("link", name="People").click()
    page.get_by_label("Name", exact=True).fill("Newcomer")
    page.get_by_label("Password", exact=True).fill("short")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("at least 8 characters")
    assert "422" in complaints.pop()
    page.keyboard.type(" no more")
    page.keyboard.press("Enter")
    row = page.get_by_role("list", name="Accounts").get_by_role("listitem").filter(has_text="newcomer")
    row.get_by_label("Role of newcomer").click()
    page.get_by_role("listbox").get_by_role("option", name="guest").click()
    expect(row.get_by_label("Role of newcomer")).to_have_value("guest")
    expect(page.get_by_label("Name", exact=True)).to_be_empty()
    assert serious_findings(page) == []

    row.get_by_role("button", name="Reset password").click()
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("newcomer has a new password.")).to_be_visible()
    signed_in = page.request.post("/sign-in", data={"name": "newcomer", "password": PASSWORD, "label": "script"})
    assert signed_in.json()["role"] == "guest"
    row.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(row).to_have_count(0)
    expect(page.locator("main :focus")).to_have_count(1)
    assert "newcomer" not in [user["name"] for user in shared_lab.client.user_ls()]


def test_a_member_keeps_tokens_secrets_and_a_webhook(page, shared_lab):
    become(page, shared_lab, "keeper", "member")
    page.goto("/")
    page.get_by_role("button", name="keeper").click()
    page.get_by_role("menuitem", name="Your account").click()
    page.get_by_label("What it is for").fill("laptop")
    page.keyboard.press("Enter")
    laptop = Client(shared_lab.url, page.locator("code").inner_text())
    page.get_by_label("Variable").fill("HF_TOKEN")
    page.get_by_label("Value").fill("hunter2")
    page.keyboard.press("Enter")
    secrets = page.get_by_role("list", name="Secrets")
    expect(secrets).to_contain_text("HF_TOKEN")
    expect(page.get_by_label("Value")).to_be_empty()
    assert laptop.secret_ls() == [{"name": "HF_TOKEN"}]
    page.get_by_label("Address").fill(f"{shared_lab.url}/private")
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Webhook")).to_contain_text("127.0.0.1")
    assert "hunter2" not in page.content() and "/private" not in page.content()
    assert serious_findings(page) == []

    for button in ("Delete", "Remove", "Revoke"):
        page.get_by_role("button", name=button).click()
        page.get_by_role("dialog").get_by_role("button", name=button).click()
        expect(page.get_by_role("button", name=button)).to_have_count(0)
    with pytest.raises(ForbiddenError):
        laptop.whoami()

    shared_lab.client.user_set("keeper", role="viewer")
    expect(page.get_by_role("heading", name="Secrets")).to_have_count(0)
    expect(page.get_by_role("link", name="New run")).to_have_count(0)
