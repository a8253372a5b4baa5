"""Schemathesis over every route: no input gets a 5xx answer, and every answer has the shape that the schema gives."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from stoker.server.app import create_app
from tests.system.scripts import counter

# The stream never ends, the demo would train, and shutting down would end the test.
schema = schemathesis.openapi.from_dict(create_app().openapi()).exclude(
    path=["/api/events", "/api/demo", "/api/server/shutdown"]
)
schema.config.phases.coverage.enabled = "STOKER_FUZZ_EXAMPLES" in os.environ
schema.config.generation.update(modes=list(schemathesis.GenerationMode))


@pytest.fixture(scope="module")
def things(module_lab):
    """Real names, so that requests get past the first look-up. Nothing that is submitted later may run."""
    lab = module_lab
    run = lab.ends(counter(lab))["id"]
    sweep = lab.submit(command="echo {x}", params={"x": 1}, search={"space": {"params.x": [1, 2]}})
    lab.client.wait(sweep)
    dataset = lab.client.data_add(lab.images("pets"))["name"]
    lab.client.drain(lab.client.top()["machines"][0]["name"])
    return {"run": run, "sweep": sweep, "dataset": dataset, "user": lab.account("fuzzed").me()["name"]}


@schema.parametrize()
@settings(
    max_examples=int(os.environ.get("STOKER_FUZZ_EXAMPLES", 6)),
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
def test_any_request(case, module_lab, things):
    asked = {"base_url": module_lab.url, "headers": {"Authorization": f"Bearer {module_lab.token}"}}
    checks = [not_a_server_error, response_schema_conformance]
    case.call_and_validate(checks=checks, **asked)
    if case.method != "DELETE" and (named := things.keys() & (case.path_parameters or {}).keys()):
        case.path_parameters.update({key: things[key] for key in named})
        case.call_and_validate(checks=checks, **asked)
