import json
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stoker.runtime.errors import ForbiddenError, StokerError
from stoker.server.events.receivers import chat_fields, require_allowed
from stoker.server.people.person import Person
from tests.lab import files_holding, until


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = server.status
            server.heard.append((status, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            server.paths.append(self.path)
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.paths, server.status = [], [], 204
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


def test_a_person_hears_of_their_own_runs_through_the_proxy_while_anothers_webhook_hangs(new_lab, receiver):
    proxy = f"http://127.0.0.1:{receiver.server_port}"
    lab = new_lab({"http_proxy": proxy, "no_proxy": "127.0.0.1"}).start()
    ann, bob = lab.account("ann"), lab.account("bob")
    # The receiver stands in for the proxy, which is asked for the whole address.
    address = f"http://localhost:{receiver.server_port}/secret-path"
    assert ann.webhook_set(address) == {"host": "localhost", "problem": None}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bob.webhook_set(f"http://127.0.0.1:{silent.getsockname()[1]}")
        bob.call("POST", "/runs", json={"spec": {"command": "true"}})
        with silent.accept()[0]:
            run = ann.call("POST", "/runs", json={"spec": {"command": "ls /nowhere"}})["id"]
            ((_, told),) = until(lambda: receiver.heard)
            assert bob.webhook_show()["problem"] is None
    assert (told["run"]["id"], receiver.paths) == (run, [address])
    assert "No such file" in told["text"] and "No such file" in told["content"]

    receiver.status = 404
    with pytest.raises(StokerError, match="did not take the message: it answered 404"):
        ann.webhook_test()
    assert ann.webhook_show()["problem"] == "it answered 404"
    assert not files_holding("secret-path", lab.work.parent)

    lab.client.user_set("ann", role="guest")
    with pytest.raises(StokerError, match="no longer allows"):
        ann.webhook_test()
    with pytest.raises(ForbiddenError, match="a member"):
        ann.webhook_set(proxy)
    assert len(receiver.heard) == 2
    lab.client.user_rm("ann")
    assert lab.account("ann").webhook_show()["host"] is None

    assert "secret" not in lab.cli("webhook", "set", typed="secret-path\n", status=2).stderr
    receiver.status = 200
    lab.cli("webhook", "set", typed=f"{proxy}/own\n")
    assert "took the message" in lab.cli("webhook", "test").stdout
    assert lab.client.webhook_rm()["host"] is None


def test_a_guests_address_is_judged_by_its_host_alone():
    guest = Person("ann", "guest")
    for address in ("https://hooks.slack.com/services/a", "https://Discord.com:443/api/webhooks/1/a"):
        require_allowed(guest, address)
    for address in ("http://discord.com/a", "https://discord.com:8443/a", "https://discord.com@localhost/a"):
        with pytest.raises(ForbiddenError):
            require_allowed(guest, address)


def test_users_words_stay_words_in_a_chat():
    chat = chat_fields("# @everyone <@1> <!here> [a](b) **c**\n> " + "*" * 4000, "link")
    for shown in (chat["text"], chat["content"]):
        assert not any(markup in shown for markup in ("@everyone", "<@", "<!", "](", "\n"))
        assert shown.endswith(" link") and len(shown) <= 2000
    assert chat["content"].startswith("\\# ") and "**" not in chat["content"]
