"""The HTTP API as Python."""

from stoker.client.datasets import DatasetCalls
from stoker.client.lineage import LineageCalls
from stoker.client.machines import MachineCalls
from stoker.client.models import ModelCalls
from stoker.client.people import PeopleCalls
from stoker.client.results import ResultCalls
from stoker.client.tables import TableCalls
from stoker.client.webhooks import WebhookCalls


class Client(ResultCalls, LineageCalls, TableCalls, DatasetCalls, ModelCalls, MachineCalls, PeopleCalls, WebhookCalls):
    """Does what the commands do, and returns what their `--json` prints, as dicts and lists.

    A `run` is an id, at least three characters of one, or a name that no other run has. A `model` is a run, for its
    best checkpoint; `RUN@last`; `RUN@STEP`; or an exported .safetensors file.

    Any method raises `NotFoundError` for something that does not exist, `ForbiddenError` if your role does not allow
    it, and `StokerError` for another mistake or a server that cannot be reached. A server that restarts is waited for.

    Args:
        url: The server's address. By default `$STOKER_URL`, or that of `stoker login`, or else this machine's server,
            which is started if need be.
        token: By default `$STOKER_TOKEN`, or that of `stoker login`.
        fingerprint: Of a certificate that the server signed itself. By default that of `stoker login`, or
            `$STOKER_FINGERPRINT`.

    Raises:
        StokerError: If there is no token for `url`.

    Example:
        >>> client = stoker.Client()
        >>> run = client.train("./flowers", epochs=5, **{"optimizer.lr": 0.1})
        >>> print(client.wait(run["id"])["summary"])
    """
