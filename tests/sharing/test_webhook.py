import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.lab import until


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = server.status
            server.heard.append((status, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status = [], 204
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_ends_are_announced_through_a_failing_receiver_and_a_killed_server(lab, receiver):
    lab.cli("config", f"webhook=http://127.0.0.1:{receiver.server_port}/secret-path")
    lab.client.cancel(lab.submit(command="sleep 600"))
    good = lab.submit(command="true", name="<!channel> @all", env={"KEY": "hunter2"})
    ((_, told),) = until(lambda: receiver.heard)
    assert (told["event"], told["run"]["id"], told["url"]) == ("run.finished", good, f"{lab.url}/runs/{good}")
    assert "<" not in told["text"] and "@all" not in told["text"] and "hunter2" not in json.dumps(told)

    receiver.status = 503
    bad = lab.submit(command="false")
    until(lambda: "did not take" in lab.server_log)
    lab.stop(signal.SIGKILL)
    receiver.status = 204
    lab.start()
    until(lambda: receiver.heard[-1][0] == 204)
    again = [(each["id"], each["event"], each["run"]["id"]) for _, each in receiver.heard[1:]]
    assert len(again) > 1 and set(again) == {(again[0][0], "run.failed", bad)}
    assert "secret-path" not in lab.server_log
