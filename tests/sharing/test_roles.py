import json
import re
from types import SimpleNamespace

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from stoker.runtime.errors import ForbiddenError, StokerError
from stoker.server.app import create_app

NET = """
from torch import nn
def build(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))
"""


@pytest.fixture(scope="module")
def people(module_lab):
    """`held` makes a run wait for ever, so that nothing has to train."""
    lab = module_lab
    roles = {"owner": "member", "other": "member", "guest": "guest", "viewer": "viewer", "boss": "admin"}
    clients = {name: lab.account(name, role) for name, role in roles.items()}
    lab.configure(folders=lab.images("open/pets").parent)
    clients["owner"].data_add(f"server:{lab.work}/open/pets")
    lab.client.drain(machine := lab.client.top()["machines"][0]["name"])
    blocker = lab.client.pause(lab.client.call("POST", "/runs", json={"spec": {"command": "true"}})["id"])
    lab.client.undrain(machine)
    return SimpleNamespace(**clients, held={"after": blocker["id"]}, open=lab.work / "open", lab=lab)


def submit(client, spec, **more):
    return client.call("POST", "/sweeps" if "search" in spec else "/runs", json={"spec": spec, **more})


def test_only_the_owner_or_an_admin_changes_a_thing(people):
    run = submit(people.owner, {"command": "true", **people.held}, user="someone else")
    space = {"search": {"space": {"params.x": [1, 2]}}}
    sweep = submit(people.owner, {"command": "echo {x}", "params": {"x": 1}, **space, **people.held})["id"]
    assert run["user"] == "owner"
    for client in (people.other, people.guest, people.viewer):
        attempts = [
            *(
                lambda act=act, each=each: act(each)
                for act in (client.pause, client.resume, client.cancel, client.rm)
                for each in (run["id"], sweep)
            ),
            lambda client=client: client.change(run["id"], notes="mine"),
            lambda client=client: client.extend(sweep, choices={"params.x": [3]}),
            lambda client=client: client.call("POST", "/removals", json={"names": [run["id"]]}),
            lambda client=client: client.data_rm("pets"),
            lambda client=client: client.data_add(f"server:{people.open}/pets", name="pets", size=4),
            lambda client=client: client.drain(0),
            lambda client=client: client.user_rm("owner"),
            lambda client=client: client.token_add("theirs", "owner"),
            lambda client=client: submit(client, {"data": "pets"}, id=run["id"]),
        ]
        for attempt in attempts:
            with pytest.raises(ForbiddenError):
                attempt()
    assert people.owner.change(run["id"], notes="mine")["notes"] == "mine"
    assert people.boss.rm(run["id"])["id"] == run["id"]


def test_the_same_folder_imported_another_way_is_no_version_of_someone_elses(people):
    added = people.other.data_add(f"server:{people.open}/pets", size=4)
    assert (added["name"], added["user"], people.other.data_show("pets")["version"]) == ("pets-2", "other", 1)


def test_only_an_admin_raises_a_priority(people):
    with pytest.raises(ForbiddenError, match="priority"):
        submit(people.owner, {"command": "true", "priority": 1})
    run = submit(people.owner, {"command": "true", "priority": -5, **people.held})["id"]
    assert people.owner.change(run, priority=0)["priority"] == 0
    with pytest.raises(ForbiddenError, match="priority"):
        people.owner.change(run, priority=1)
    people.boss.change(run, priority=5)
    assert people.owner.change(run, priority=3)["priority"] == 3


@pytest.mark.parametrize(
    "spec",
    [
        {"command": "true"},
        {"trial": "json:loads"},
        {"trial": "json:loads", "python": "/bin/sh"},
        {"data": "pets", "model": "net.py:build"},
        {"data": "pets", "model": "os:system"},
        {"data": "pets", "model": "/any/model.safetensors"},
        {"data": "pets", "model": {"name": "lenet", "weights": "/any/weights.pt"}},
        {"data": "pets", "env": {"LD_PRELOAD": "/any.so"}},
        {"data": "pets", "parallel": "deepspeed"},
        {"data": "pets", "search": {"space": {"model": ["lenet", "os:system"]}}},
        {"data": "pets", "search": {"space": {"env.PYTHONPATH": ["/a", "/b"]}}},
        {"data": "pets", "search": {"runs": 2, "space": {"model.weights": ["none", "/any.pt"], "epochs": [1, 2]}}},
    ],
)
def test_a_guest_submits_no_code(people, spec):
    with pytest.raises(ForbiddenError, match="a guest may not"):
        submit(people.guest, spec)


def test_a_guest_trains_and_reaches_code_by_no_other_route(people):
    guest, plain = people.guest, {"data": "pets", **people.held}
    assert submit(guest, plain)["user"] == "guest"
    sweep = submit(guest, {**plain, "search": {"space": {"parallel.strategy": ["ddp", "easgd"]}}})["id"]
    people.lab.write("net/net.py", NET)
    people.lab.write("net/spec.yaml", "{data: pets, model: 'net.py:build', steps: 1}")
    coded = people.lab.ends(people.owner.train(people.lab.work / "net/spec.yaml")["id"])["id"]
    image = people.open / "pets/dark/0.png"
    for attempt in (
        lambda: submit(guest, plain, environment={"PYTHONPATH": "/any"}),
        lambda: submit(guest, plain, code={"upload": "any", "root": "/", "linked": {}}),
        lambda: submit(guest, {**plain, "model": f"run:{coded}"}),
        lambda: guest.extend(sweep, choices={"parallel.strategy": ["deepspeed"]}),
        lambda: guest.call("POST", "/forms/code", json={"base": coded, "files": {}}),
        lambda: guest.call("POST", "/pushes", json={"id": "abcdefgh", "upload": "any"}),
        lambda: guest.predict(coded, image),
        lambda: guest.predict(coded, image.parent),
        lambda: guest.inspect(coded, image),
        lambda: guest.evaluate(coded),
        lambda: guest.export(coded, people.open / "model.onnx"),
        lambda: guest.predict("server:/any/model.safetensors", image),
    ):
        with pytest.raises(ForbiddenError, match="a guest may not"):
            attempt()
    assert guest.show(sweep)["total"] == 2
    using = {"clone", "evaluate", "use"}
    for client, offered in ((guest, set()), (people.viewer, set()), (people.other, using)):
        assert using & set(client.call("GET", f"/actions/run?id={coded}")[coded]) == offered
    closed = people.lab.images("closed-images")
    with pytest.raises(StokerError, match="outside the folders"):
        people.owner.predict(coded, f"server:{closed}")
    assert [each["path"] for each in people.owner.predict(coded, closed / "dark")][:1] == [f"{closed}/dark/0.png"]


def test_a_former_member_cannot_resume_their_code(people):
    former = people.lab.account("former")
    run = former.pause(submit(former, {"command": "true", **people.held})["id"])["id"]
    people.boss.user_set("former", role="guest")
    with pytest.raises(ForbiddenError, match="a guest may not"):
        former.resume(run)


@pytest.mark.parametrize("role", ["admin", "member", "guest", "viewer"])
def test_what_is_offered_on_ones_own_things_is_what_is_allowed(people, role):
    """They were submitted as a member, whose role has changed since."""
    client = people.lab.account(f"now-{role}")
    space = {"search": {"space": {"seed": [1, 2]}}}
    works = [{"command": "echo {seed}"}, {"data": "pets"}]
    specs = [{**work, **people.held, **more} for work in works for more in ({}, space)]
    things = [(submit(client, spec)["id"], "sweep" if "search" in spec else "run", spec) for spec in specs]
    people.boss.user_set(f"now-{role}", role=role)
    for thing, kind, spec in things:
        for action, act in (
            ("pause", client.pause),
            ("clone", lambda _, spec=spec: people.boss.cancel(submit(client, spec)["id"])),
            ("resume", client.resume),
            ("cancel", client.cancel),
            ("delete", client.rm),
        ):
            if action in client.call("GET", f"/actions/{kind}?id={thing}")[thing]:
                act(thing)
            else:
                with pytest.raises(ForbiddenError):
                    act(thing)


def test_a_viewer_changes_nothing_but_their_own_account(people):
    table = [(method, route.path) for route in iter_route_contexts(create_app().routes) for method in route.methods]
    headers = {"Authorization": f"Bearer {people.viewer.token_add('walk')['secret']}"}
    with httpx.Client(base_url=people.lab.url, headers=headers, trust_env=False) as http:
        let_in = {
            path
            for method, path in table
            if method not in ("GET", "HEAD")
            and "may only look" not in http.request(method, re.sub(r"\{.*?\}", "x", path)).text
        }
    own_account = {
        path for path in let_in if path.startswith(("/sign-in", "/api/me/", "/api/users", "/api/tokens", "/api/links"))
    }
    assert let_in - own_account == {"/api/forms/drafts", "/api/models/evaluations"}


def test_only_the_owner_and_admins_see_the_values_of_env(people):
    secret = {"env": {"API_KEY": "hunter2"}, **people.held}
    run = submit(people.owner, {"command": "true", **secret})["id"]
    sweep = submit(people.owner, {"command": "true {seed}", "search": {"space": {"seed": [1, 2]}}, **secret})["id"]

    def seen_by(client):
        routes = (
            "/runs",
            f"/runs/{run}",
            f"/runs/{run}/origin",
            "/sweeps",
            f"/sweeps/{sweep}",
            "/overview",
            "/search/runs",
        )
        return ["hunter2" in json.dumps(client.call("GET", route)) for route in routes]

    assert all(seen_by(people.owner)) and all(seen_by(people.boss))
    assert not any(seen_by(people.other) + seen_by(people.viewer))
    assert people.other.call("GET", "/search/runs", params={"filter": "env.API_KEY=hunter2"})["total"] == 0
    assert "hunter2" not in json.dumps(people.other.call("GET", "/search/groups", params={"by": "env"}))


def test_the_server_reads_only_allowed_folders_with_links_resolved(people):
    lab, top = people.lab, people.open
    closed = lab.images("closed")
    (top / "way-out").symlink_to(closed)
    (lab.images("open/one-link") / "dark/link.png").symlink_to(closed / "dark/0.png")
    (top / "listed.txt").write_text("".join(f"{path} {path.parent.name}\n" for path in closed.glob("*/*")))
    (top / "fine.txt").write_text("pets/dark/0.png 0\npets/light/0.png 1\n")
    for path, options in (
        (closed, {}),
        (top / "../closed", {}),
        (top / "way-out", {}),
        (top / "one-link", {}),
        (top / "listed.txt", {}),
        (top / "fine.txt", {"labels": f"server:{lab.home.token}"}),
        (lab.work / "not there", {}),
        ("s3://any/bucket", {}),
    ):
        with pytest.raises(ForbiddenError, match="outside the folders"):
            people.other.data_add(f"server:{path}", **options)
    with pytest.raises(ForbiddenError, match="outside the folders"):
        submit(people.other, {"data": "pets", "model": {"name": "lenet", "weights": str(lab.home.token)}})

    def listed(path):
        return [each["name"] for each in people.guest.call("GET", "/folders", params={"path": path})["entries"]]

    assert listed(None) == [str(top)] and "way-out" not in listed(top) and "pets" in listed(top)
    try:
        lab.configure(folders=lab.home.path.parent)
        assert "home" not in listed(lab.home.path.parent)
        with pytest.raises(ForbiddenError):
            listed(lab.home.runs)
    finally:
        lab.configure(folders=top)


def test_an_address_is_never_fetched(people):
    with pytest.raises(StokerError, match="no folder, file or dataset"):
        submit(people.boss, {"data": f"{people.lab.url}/images.zip"})
