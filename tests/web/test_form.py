"""The form trains what it shows."""

import random
import re

import pytest
from playwright.sync_api import expect

from stoker.spec.run import Spec
from stoker.spec.text import parse_spec_text, to_yaml
from tests.web.browser import serious_findings
from tests.web.keyboard import keyboard_faults

# For each key: its section of the form, and values as they are typed there and as they are meant.
KEYS = {
    "name": (None, {"a, b": "a, b", "007": "007"}),
    "epochs": ("Length, batch and seed", {"3": 3, "0.5": 0.5}),
    "shuffle": ("Length, batch and seed", {"false": False}),
    "optimizer.name": ("Optimizer", {"sgd": "sgd", "adam": "adam"}),
    "optimizer.lr": ("Optimizer", {"1e-3": 0.001, "0.2": 0.2}),
    "optimizer.momentum": ("Optimizer", {"0.5": 0.5}),
    "augment.flip": ("Augmentation", {"both": "both"}),
    "augment.noise": ("Augmentation", {"0.1": 0.1}),
    "tags": ("Project and tags", {"[x, y]": ["x", "y"]}),
}
# What YAML may hold by mistake. The form must keep it in sight, and not submit without it.
STRAYS = {"epoks": 3, "python": "python3", "optimizer.beta": 1}


@pytest.fixture
def held(shared_lab):
    """A run that others can wait for, so that they are queued and never start."""
    return shared_lab.submit(command="sleep 600")


def field(page, key, section=None):
    header = page.get_by_role("button", name=re.compile(f"^{section}"))
    if section and header.get_attribute("aria-expanded") == "false":
        header.click()
    return page.locator(f'[name="{key}"]')


def shown_spec(page):
    return parse_spec_text(page.locator('[aria-label="The spec"][aria-busy=false]').inner_text(), "shown")


def start(page, lab):
    """The folder of the one run that a double click queues."""
    before = len(lab.client.ls())
    page.get_by_role("button", name="Start training").dblclick()
    page.get_by_role("link", name="Clone").wait_for()
    assert len(lab.client.ls()) == before + 1
    return lab.home.run(page.url.rpartition("/")[2])


class Walk:
    """Edits the spec in the browser, and keeps what a user would then expect it to be."""

    def __init__(self, page, seed, fixed):
        self.page, self.random = page, random.Random(seed)
        self.values, self.is_yaml, self.augments, self.momentum_aside = dict(fixed), False, False, None

    @property
    def spec(self):
        spec = {"augment": {}} if self.augments else {}
        for key, value in self.values.items():
            section, _, inner = key.rpartition(".")
            (spec.setdefault(section, {}) if section else spec)[inner] = value
        return spec

    def step(self):
        edits = [self.edit_yaml] * 4 if self.is_yaml else [*[self.edit_field] * 7, self.choose_augmentation]
        self.random.choice([*edits, self.switch, self.switch])()

    def switch(self):
        self.page.get_by_role("button", name="Back to the form" if self.is_yaml else "Edit as YAML").click()
        self.is_yaml, self.momentum_aside = not self.is_yaml, None
        self.page.get_by_role("button", name="Back to the form" if self.is_yaml else "Edit as YAML").wait_for()

    def edit_yaml(self):
        key = self.random.choice([*KEYS, *STRAYS])
        if self.values.pop(key, None) is None:
            self.values[key] = STRAYS.get(key) or self.random.choice([*KEYS[key][1].values()])
        self.augments |= key.startswith("augment.")
        self.page.get_by_role("textbox", name="spec.yaml").fill(to_yaml(self.spec))

    def edit_field(self):
        key = self.random.choice([*KEYS])
        has_momentum = self.values.get("optimizer.name") == "sgd"
        if key == "optimizer.momentum" and not has_momentum:
            key = "optimizer.name"
        section, choices = KEYS[key]
        if key.startswith("augment.") and not field(self.page, key, section).count():
            self.choose_augmentation("Choose")
        text = self.random.choice([*choices, *choices, ""])
        field(self.page, key, section).fill(text)
        self.page.keyboard.press("Escape")
        self.values = {each: value for each, value in self.values.items() if each != key}
        self.values |= {key: choices[text]} if text else {}
        if key == "optimizer.name" and has_momentum and text != "sgd":
            self.momentum_aside = self.values.pop("optimizer.momentum", None)
        elif text == "sgd" and self.momentum_aside:
            self.values["optimizer.momentum"], self.momentum_aside = self.momentum_aside, None

    def choose_augmentation(self, mode=None):
        field(self.page, "augment", "Augmentation")
        modes = self.page.get_by_role("radiogroup", name="Augmentation")
        mode = mode or self.random.choice(["Automatic", "None"])
        modes.get_by_text(mode).click()
        self.values = {key: value for key, value in self.values.items() if not key.startswith("augment.")}
        self.values |= {"augment.flip": "horizontal"} if mode == "Choose" else {}
        self.augments = mode != "Automatic"

    def mend_mistakes(self):
        """Each is on screen with its message, in the form's own fields."""
        is_idle = "optimizer.momentum" in self.values and self.values.get("optimizer.name") != "sgd"
        for key in [*self.values.keys() & STRAYS.keys(), *["optimizer.momentum"] * is_idle]:
            if self.is_yaml:
                self.switch()
            self.page.get_by_role("button", name="Start training").click()
            expect(self.page.get_by_role("alert").last).to_be_visible()
            section = {"python": "Environment", "optimizer.momentum": "Optimizer"}.get(key, "Other")
            expect(mistake := field(self.page, key, section)).to_have_value(str(self.values.pop(key)))
            mistake.fill("")


@pytest.mark.parametrize("seed", [1, 2])
def test_after_any_edits_the_run_gets_the_spec_on_the_screen(page, shared_lab, held, seed):
    dataset = shared_lab.client.data_add(shared_lab.images("pets"))
    fixed = {"data.path": dataset["id"], "after": held, "seed": 1}
    # The pictures would load torch.
    page.route("**/forms/augmentations", lambda route: route.fulfill(json=[]))
    page.goto(f"/new?data.path={dataset['id']}&after={held}&seed=1")
    walk = Walk(page, seed, fixed)
    for _ in range(3):
        for _ in range(8):
            walk.step()
        walk.mend_mistakes()
        expected = Spec.parse(walk.spec)
        if not walk.is_yaml:
            assert Spec.parse(shown_spec(page)) == expected
        got = start(page, shared_lab).read_record().spec
        assert got.pop("resources") == {"gpus": 0}
        assert got["data"].pop("task") == "classification"
        assert Spec.parse(got) == expected
        page.go_back()


def test_emptied_augmentations_are_none_and_mistakes_show_at_their_fields(page, shared_lab):
    dataset = shared_lab.client.data_add(shared_lab.images("pets"))["id"]
    page.route("**/forms/augmentations", lambda route: route.fulfill(json=[]))
    page.goto(f"/new?data.path={dataset}&augment.flip=both&augment.noise=0.1&schedule.name=halving")
    field(page, "augment.noise", "Augmentation").fill("")
    field(page, "augment.flip").fill("none")
    assert Spec.parse(shown_spec(page)).augment.dump() == {}
    field(page, "augment.flip").fill("")
    page.keyboard.press("Escape")
    assert shown_spec(page)["augment"] == "none"

    field(page, "schedule.start", "Learning-rate schedule").fill("2")
    expect(page.get_by_role("img", name="ends at 1.6% of the rate after 7 epochs")).to_be_visible()
    for key, section, text, said in [
        ("model.name", "Model", "resnet5o", "Did you mean 'resnet50'"),
        ("optimizer.lr", "Optimizer", "0,01", "as in 0.01"),
    ]:
        field(page, key, section).fill(text)
        page.keyboard.press("Escape")
        expect(field(page, key)).to_have_accessible_description(re.compile(said))
    assert serious_findings(page) == []


def test_a_clone_trains_the_network_in_the_editor(page, shared_lab, held):
    dataset = shared_lab.client.data_add(shared_lab.images("pets"))["id"]
    shared_lab.write("net.py", "# mine")
    page.goto(f"/new?clone={shared_lab.script('print(1)', after=held)}&data.path={dataset}&after={held}")
    field(page, "model.name", "Model")
    page.get_by_role("button", name="Write your own network").click()
    expect(editor := page.get_by_role("textbox", name="net.py")).to_have_text("# mine")
    editor.fill("# edited")
    page.get_by_role("button", name="Write your own network").click()
    page.get_by_role("button", name="Edit as YAML").click()
    page.get_by_role("heading", name="Its code").wait_for()
    editor.press("Control+End")
    editor.press_sequentially(" again")
    assert (start(page, shared_lab).code / "net.py").read_text() == "# edited again"


def test_an_error_in_a_network_names_its_line_and_is_not_tried_again(page, shared_lab):
    dataset = shared_lab.client.data_add(shared_lab.images("pets"))["id"]
    page.goto(f"/new?data.path={dataset}")
    field(page, "model.name", "Model")
    page.get_by_role("button", name="Write your own network").click()
    for body, said in [("return (", "line 2: SyntaxError"), ("pass\n    return nn.Flatten()", "line 3: NameError")]:
        field(page, "model.name", "Model")
        page.get_by_role("textbox", name="net.py").fill(f"def build(classes):\n    {body}")
        run = start(page, shared_lab).id
        expect(page.get_by_role("alert")).to_contain_text(f"net.py, {said}")
        # None at all if the network was checked while the run waited.
        assert shared_lab.ends(run, "failed")["attempts"] <= 1
        page.go_back()


def test_the_tab_key_passes_through_an_editor_until_something_is_typed(page):
    page.goto("/new?command=python+train.py")
    editor = page.get_by_role("textbox", name="train.py")
    editor.fill("")
    page.keyboard.type("if 1:\n")
    page.keyboard.press("Tab")
    expect(editor.locator(".cm-line").last).to_have_js_property("textContent", 8 * " ")
    for key in ("Control+a", "Escape", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_label("Params")).to_be_focused()
    page.get_by_role("button", name="Edit as YAML").press("Enter")
    expect(page.get_by_role("textbox", name="spec.yaml")).to_be_visible()
    assert keyboard_faults(page) == []
