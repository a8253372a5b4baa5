"""Schemathesis over every route: no input gets a 5xx answer, and every answer has the shape that the schema gives."""

import os
import sys
from contextlib import chdir

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from stoker.server.app import create_app
from tests.system.scripts import COUNTER

# The stream never ends, the demo would train, shutting down would end the test, and a webhook would be called.
schema = schemathesis.openapi.from_dict(create_app().openapi()).exclude(
    path=["/api/events", "/api/demo", "/api/demo/dataset", "/api/server/shutdown", "/api/webhook"]
)
OPERATIONS = {each.ok().label: each.ok() for each in schema.get_all_operations()}


@pytest.fixture(scope="module")
def things(module_lab):
    """Real names, so that requests get past the first look-up. Nothing that is submitted later may run."""
    lab, member = module_lab, module_lab.account("fuzzing")
    script = {"command": ["python", "-c", COUNTER], "python": sys.executable}
    with chdir(lab.work):
        run = member.wait(member.train(script)["id"])["id"]
        sweep = member.wait(member.train(script, search={"space": {"params.steps": [1, 2]}})["id"])["id"]
    dataset = member.data_add(lab.images("pets"))["name"]
    lab.client.drain(lab.client.top()["machines"][0]["name"])
    names = {"run": run, "sweep": sweep, "dataset": dataset, "user": lab.account("fuzzed").whoami()["name"]}
    return names, member.token_add("fuzzing")["secret"]


@pytest.mark.parametrize("operation", OPERATIONS)
@given(data=st.data())
@settings(
    max_examples=int(os.environ.get("STOKER_FUZZ_EXAMPLES", 8)),
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
def test_any_request(module_lab, things, operation, data):
    case = data.draw(
        st.one_of(OPERATIONS[operation].as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
    )
    # As a member where that will do, so that no made-up path is read.
    names, token = things
    token = module_lab.token if case.path.startswith(("/api/users", "/api/drains")) else token
    asked = {"base_url": module_lab.url, "headers": {"Authorization": f"Bearer {token}"}, "timeout": 120}
    checks = [not_a_server_error, response_schema_conformance]
    answer = case.call_and_validate(checks=checks, **asked)
    assert answer.status_code != 401 or case.path == "/sign-in"
    if case.method != "DELETE" and (named := names.keys() & (case.path_parameters or {}).keys()):
        case.path_parameters.update({key: names[key] for key in named})
        case.call_and_validate(checks=checks, **asked)
