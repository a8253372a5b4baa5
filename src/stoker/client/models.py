"""What can be done with a trained model."""

from stoker.client.connection import Connection


class ModelCalls(Connection):
    pass
