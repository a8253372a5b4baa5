"""The HTTP API as Python."""

from stoker.client.datasets import DatasetCalls
from stoker.client.machines import MachineCalls
from stoker.client.models import ModelCalls
from stoker.client.people import PeopleCalls
from stoker.client.runs import RunCalls


class Client(RunCalls, DatasetCalls, ModelCalls, MachineCalls, PeopleCalls):
    """Does what the commands do, and returns what their `--json` prints. A mistake raises `stoker.StokerError`."""
