"""Input past a limit is refused by a server whose memory is capped, so that trying to hold it would fail."""

import itertools
import json
import resource

import httpx
import psutil
import pytest

from stoker.runtime.errors import StokerError
from stoker.spec.text import parse_overrides, parse_spec_text

ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 8)}]\n" for level in range(1, 12)
)
MERGES = "m0: &m0 {k: v}\n" + "".join(
    f"m{level}: &m{level} {{<<: [{', '.join([f'*m{level - 1}'] * 8)}]}}\n" for level in range(1, 14)
)
BOMBS = {
    "aliases": (ALIASES, "20,000 values"),
    "merges": (MERGES, "20,000 values"),
    "a loop": ("a: &a [*a]", "20,000 values"),
    "long text": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "1 MB of text"),
    "nesting": ("a: " + "[" * 100_000, "32 levels"),
}


@pytest.fixture(scope="module")
def http(module_lab):
    headers = {"Authorization": f"Bearer {module_lab.token}"}
    with httpx.Client(base_url=f"{module_lab.url}/api", headers=headers, trust_env=False, timeout=120) as client:
        client.post("/forms/drafts", json={"yaml": "data: any"}).raise_for_status()
        most = psutil.Process(module_lab.server.pid).memory_info().data + (200 << 20)
        resource.prlimit(module_lab.server.pid, resource.RLIMIT_DATA, (most, most))
        yield client


@pytest.mark.parametrize("bomb", BOMBS)
def test_yaml_that_would_swell(http, bomb):
    text, said = BOMBS[bomb]
    answer = http.post("/forms/drafts", json={"yaml": text})
    assert (answer.status_code, said in answer.text) == (422, True)
    with pytest.raises(StokerError, match=said):
        parse_spec_text(text, "spec.yaml")


def test_an_override_that_would_swell():
    with pytest.raises(StokerError, match="20,000 values"):
        parse_overrides(["params={" + ALIASES.replace("\n", ", ") + "}"])


@pytest.mark.parametrize(
    ("params", "status", "said"),
    [
        ("[" * 40 + "]" * 40, 422, "32 levels"),
        ("[" * 100_000 + "]" * 100_000, 400, "parsing"),
        (json.dumps([0] * 30_000), 422, "20,000 values"),
        (json.dumps("x" * 1_500_000), 422, "1 MB of text"),
        (json.dumps("x" * 3_000_000), 413, "2 MB"),
        ('"\\ud800"', 422, "text"),
    ],
    ids=range(6),
)
def test_a_spec_past_a_limit(http, params, status, said):
    body = '{"spec": {"command": "true", "params": {"x": ' + params + "}}}"
    answer = http.post("/runs", content=body, headers={"Content-Type": "application/json"})
    assert (answer.status_code, said in answer.text) == (status, True), answer.text[:300]
    assert http.get("/runs").json() == []


def test_a_body_that_does_not_say_its_size_is_cut_off(http):
    megabytes = itertools.repeat(b" " * 2**20, 300)
    assert http.post("/runs", content=megabytes, headers={"Content-Type": "application/json"}).status_code == 413
