"""Models from a hub, which is a small server on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants
from transformers import AutoConfig

from stoker.launch.secret_store import Secrets
from stoker.models.hub_token import using_token
from stoker.models.text import hub
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.server.models.predictor import Predictor
from stoker.spec.model import ModelSpec
from tests.generation.tiny import save_model

FIRST, SECOND = "a" * 40, "b" * 40


class Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        words = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        name, revision, file = words[1], (words[3:] or ["main"])[0], "/".join(words[4:])
        commit = self.server.main if revision == "main" else revision
        self.server.tokens.append(token := self.headers.get("Authorization"))
        if name == "gated" and token != "Bearer hers":
            return self.reply(401, **{"X-Error-Code": "GatedRepo"})
        if name not in ("open", "gated"):
            return self.reply(404, **{"X-Error-Code": "RepoNotFound"})
        if commit not in self.server.commits:
            return self.reply(404, **{"X-Error-Code": "RevisionNotFound"})
        files = {path.name: path.read_bytes() for path in Path(self.server.commits[commit]).iterdir()}
        tags = {each: hashlib.sha1(content).hexdigest() for each, content in files.items()}
        if file:
            return self.reply(200, files[file], **{"X-Repo-Commit": commit, "ETag": tags[file]})
        if words[2:3] == ["tree"]:
            listed = [{"type": "file", "path": each, "size": len(files[each]), "oid": tags[each]} for each in files]
            return self.reply(200, json.dumps(listed).encode())
        about = {"id": f"lab/{name}", "sha": commit, "siblings": [{"rfilename": each} for each in files]}
        return self.reply(200, json.dumps(about).encode())

    do_HEAD = do_GET

    def reply(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(base, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Answers) as server:
        server.commits, server.main, server.tokens = {FIRST: base(), SECOND: base("gpt2", "none")}, FIRST, []
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_run_keeps_to_its_commit_when_the_branch_moves_or_the_hub_is_away(server, workshop, colours):
    workshop.attempt(run := workshop.submit(colours, model="lab/open", steps=2, validate_every="never"), pause_at=1)
    server.main, asked = SECOND, len(server.tokens)
    trial = workshop.attempt(run).trial
    assert trial.spec.model.revision == FIRST and not getattr(trial.network.model, "use_kernels", False)
    assert json.loads((workshop.export(run, "adapter") / "adapter_config.json").read_text())["revision"] == FIRST
    assert len(server.tokens) == asked
    assert hub.pin(ModelSpec(name="lab/open")).load(AutoConfig).model_type == "gpt2"

    server.shutdown()
    server.server_close()
    assert hub.pin(ModelSpec(name="lab/open")).revision == SECOND
    assert hub.pin(ModelSpec(name="lab/open", revision=FIRST)).revision == FIRST
    with pytest.raises(hub.Unreachable, match=r"env.HF_ENDPOINT=URL.*model=FOLDER"):
        hub.pin(ModelSpec(name="lab/gated"))


def test_a_gated_model_takes_the_askers_own_token_even_once_it_is_cached(server, monkeypatch):
    Path(constants.HF_TOKEN_PATH).write_text("hers")
    assert huggingface_hub.get_token() == "hers"
    gated = ModelSpec(name="lab/gated")
    with using_token("hers"):
        assert hub.pin(gated).revision == FIRST
    with pytest.raises(StokerError, match=r"is gated. Accept its terms at .*`stoker secret set HF_TOKEN`"):
        hub.pin(gated)
    monkeypatch.setenv("HF_TOKEN", "his")
    with pytest.raises(StokerError, match="check that your HF_TOKEN may read it"):
        hub.pin(gated)
    for asked, message in (
        ({"name": "lab/none"}, "Check the name"),
        ({"name": "lab/open", "revision": "v2"}, "no such branch"),
    ):
        with pytest.raises(StokerError, match=message):
            hub.pin(ModelSpec(**asked))


def test_a_models_own_code_runs_only_when_asked_for(server, tmp_path):
    folder, ran = Path(save_model(tmp_path / "own")), tmp_path / "ran"
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}})
    )
    (folder / "own.py").write_text(
        f"from transformers import LlamaConfig\nopen({str(ran)!r}, 'w').close()\n"
        "class Own(LlamaConfig):\n    model_type = 'own'\n"
    )
    server.commits[FIRST] = folder
    for name in ("lab/open", str(folder)):
        with pytest.raises(StokerError, match=r"a member can give model.trust_remote_code=true"):
            hub.pin(ModelSpec(name=name))
    assert not ran.exists() and not list((tmp_path / "cache").rglob("*.safetensors"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
        trusted = hub.pin(ModelSpec(name="lab/open", trust_remote_code=True))
        assert trusted.load(AutoConfig).model_type == "own" and ran.exists()
    trusted.mark(tmp_path)
    assert (tmp_path / "code").is_dir()


def test_the_warm_predictor_is_given_only_the_askers_token(tmp_path, monkeypatch):
    predictor = Predictor(home := Home(tmp_path).create())
    Secrets.of_user(home, "ann").change({"HF_TOKEN": "hers"})
    monkeypatch.setattr(predictor, "_start", lambda: None)
    monkeypatch.setattr(predictor, "_exchange", lambda _, line: b'{"answer": %s}' % line)
    assert [predictor.ask({}, user)["token"] for user in ("ann", "ben", None)] == ["hers", None, None]
