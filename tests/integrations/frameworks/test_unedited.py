"""Scripts that use the real wandb and the real frameworks, and know nothing of Stoker."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

KEY = "k" * 40


@pytest.fixture
def account(tmp_path):
    """The variables of a user with no login, for whom every address is a mock; and the requests that it has had."""
    requests = []

    class Mock(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.headers.get("Authorization"))
            self.send_error(401)

        do_GET = do_CONNECT = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url)
        yield {"HOME": str(tmp_path), "WANDB_BASE_URL": url, "NO_PROXY": "", "no_proxy": "", **proxies}, requests
        server.shutdown()


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("WANDB_MODE", "WANDB_ERROR_REPORTING"):
        monkeypatch.delenv(name)


def steps_of(lab, run):
    return {name: steps for name, (steps, _) in lab.curves(run).items()}


@pytest.mark.parametrize("mode", [None, "disabled"])
def test_wandb_needs_no_account_and_no_network(shared_lab, account, mode):
    source = """
        import json, random, numpy as np, wandb
        from tensorboard.summary import Writer
        random.seed(0), np.random.seed(0)
        assert wandb.login()
        writer = Writer("logs")
        config = {"lr": 1, "net": {"width": 8}, "api_key": "s" * 20}
        with wandb.init(project="thesis", tags=["paper"], config=config) as run:
            wandb.config.update({"late": True})
            wandb.define_metric("val/*", step_metric="epoch")
            for step in range(4):
                wandb.log({"loss": np.float32(1 / (step + 1)), "net": {"norm": np.ones(1)}})
                writer.add_scalar("Objective", 1 / (step + 1), step)
                print(f"iter {step}: cost {1 / (step + 1):.2f}")
            run.log({"val/loss": 0.5, "epoch": 7, "note": "hello", "many": np.ones(3)})
            image = wandb.Image(np.zeros((4, 4, 3), "uint8"))
            table = wandb.Table(["text", "image"], [["a", image]])
            run.log({"sample": image, "grid": [image], "rows": table, "weights": wandb.Histogram([1, 3], num_bins=2)})
            run.summary["final"] = 0.9
        writer.close()
        print(json.dumps([random.random(), np.random.rand()]))
    """
    lab, (variables, requests) = shared_lab, account
    variables |= {"WANDB_MODE": mode} if mode else {}
    lab.write("script.py", source)
    ended = lab.ends(run := lab.submit(command="python script.py {lr}", params={"lr": 0.5}, env=variables))
    summary = {} if mode else {"final": [5]}
    assert steps_of(lab, run) == {"loss": [0, 1, 2, 3], "net/norm": [0, 1, 2, 3], "val/loss": [7], **summary}
    assert ended["spec"]["params"] == {"lr": 0.5, "net": {"width": 8}, "api_key": "(hidden)", "late": True}
    assert (ended["project"], ended["tags"]) == ("thesis", ["paper"])
    client = lab.client
    images = client.call("GET", f"/runs/{run}/images")
    assert [(image["name"], image["step"]) for image in images] == [("sample", 5), ("grid/0", 5)]
    assert (client.texts(run)[0]["text"], client.tables(run)[0]["rows"]) == ("hello", [["a", "(image)"]])
    assert client.histograms(run) == [{"name": "weights", "step": 5, "edges": [1, 2, 3], "counts": [1, 1]}]
    assert json.dumps([0.8444218515250481, 0.5488135039273248]) in client.logs(run)
    assert (requests, len(ended["notices"])) == ([], 0 if mode else 1)


@pytest.mark.parametrize("way", ["secret", "netrc", "script"])
def test_a_users_own_login_is_used(shared_lab, account, tmp_path, way):
    source = f"""
        import os, wandb
        try:
            wandb.login(key={KEY if way == "script" else None!r}, verify=False)
            wandb.init(settings=wandb.Settings(init_timeout=10))
        except wandb.Error:
            print("refused by the mock")
    """
    lab, (variables, requests) = shared_lab, account
    if way == "netrc":
        host = variables["WANDB_BASE_URL"].removeprefix("http://")
        (tmp_path / ".netrc").write_text(f"machine {host}\n  login user\n  password {KEY}\n")
    variables |= {"WANDB_ERROR_REPORTING": "false", **({"WANDB_API_KEY": KEY} if way == "secret" else {})}
    lab.ends(run := lab.script(source, env=variables))
    assert "refused by the mock" in lab.client.logs(run) and any(requests)


def test_the_login_of_the_servers_account_is_neither_used_nor_replaced_by_a_member(
    new_lab, account, tmp_path, monkeypatch
):
    variables, requests = account
    url = variables.pop("WANDB_BASE_URL")
    login = f"machine {url.removeprefix('http://')}\n  login user\n  password {KEY}\n"
    (netrc := tmp_path / ".netrc").write_text(login)
    (tmp_path / ".config/wandb").mkdir(parents=True)
    (tmp_path / ".config/wandb/settings").write_text(f"[default]\nbase_url = {url}\napi_key = {KEY}\n")
    lab = new_lab({"HOME": str(tmp_path)}).start()
    source = f"""
        import wandb
        assert wandb.init().offline
        wandb.finish()
        assert wandb.setup().settings.base_url == {url!r}
        wandb.login(key="m" * 40, verify=False)
    """
    lab.write("script.py", source)
    monkeypatch.chdir(lab.work)
    member = lab.account("member")
    lab.ends(member.run("python script.py", env=variables, python=sys.executable)["id"])
    assert netrc.read_text() == login

    requests.clear()
    lab.write("mine.py", "import wandb\nwandb.init(settings=wandb.Settings(init_timeout=10))")
    variables["WANDB_ERROR_REPORTING"] = "false"
    spec = {"trial": "mine.py:Mine", "max_restarts": 0, "env": variables, "python": sys.executable}
    ended = lab.ends(member.train(lab.write("spec.yaml", json.dumps(spec)))["id"], "failed")
    assert "API key" in ended["reason"] and not any(requests)


TRAINER = """
    import torch, transformers
    config = transformers.GPT2Config(vocab_size=9, n_positions=4, n_embd=4, n_layer=1, n_head=1)
    data = [dict.fromkeys(("input_ids", "labels"), torch.tensor([1, 2, row % 9])) for row in range(48)]
    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=2, logging_steps=4, eval_strategy="epoch", save_strategy="no", report_to={ways}
    )
    transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=data, eval_dataset=data).train()
"""


@pytest.mark.parametrize(
    ("ways", "train", "val"), [([], "loss", "val/loss"), (["wandb", "tensorboard"], "train/loss", "eval/loss")]
)
def test_the_trainer(shared_lab, account, ways, train, val):
    ended = shared_lab.ends(run := shared_lab.script(TRAINER.format(ways=ways), env=account[0]))
    losses = {name: steps for name, steps in steps_of(shared_lab, run).items() if "loss" in name}
    assert losses == {train: [4, 8, 12], val: [6, 12]}
    assert not ways or ended["spec"]["params"]["n_embd"] == 4


def test_a_trainer_with_no_bar_has_its_steps_and_its_fork_the_new_rate(shared_lab):
    options = """disable_tqdm=True, save_steps=8, learning_rate=float(sys.argv[1])"""
    source = TRAINER.format(ways=[]).replace('save_strategy="no"', options).replace("import torch", "import sys, torch")
    lab = shared_lab
    lab.write("script.py", source.replace(".train()", ".train(*sys.argv[2:])"))
    keys = {"checkpoints": "out", "resume_args": "{checkpoint}"}
    lab.ends(run := lab.submit(command="python script.py {lr}", params={"lr": 0.012}, **keys))
    assert (steps_of(lab, run)["loss"], steps_of(lab, run)["val/loss"]) == ([4, 8, 12], [6, 12])
    lab.ends(fork := lab.client.fork(f"{run}@8", lr=0.12)["id"])
    assert "{'loss'" in (log := lab.client.logs(fork)) and "'learning_rate': '0.01'" in log
    assert steps_of(lab, fork)["loss"] == [12]


def test_only_the_first_of_spawned_ranks_makes_curves(shared_lab, tmp_path):
    source = f"""
        import torch

        def train(rank):
            torch.distributed.init_process_group("gloo", "file://{tmp_path}/group", rank=rank, world_size=2)
            for turn in (1, 0):
                for step in (1, 2) if turn == rank else ():
                    print(f"step {{step}} loss {{rank}}.5")
                torch.distributed.barrier()

        if __name__ == "__main__":
            torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    """
    shared_lab.ends(run := shared_lab.script(source, env={"GLOO_SOCKET_IFNAME": "lo"}))
    assert shared_lab.curves(run) == {"loss": ([1, 2], [0.5, 0.5])} and "loss 1.5" in shared_lab.client.logs(run)


LIGHTNING = """
    import lightning, torch
    from lightning.pytorch import callbacks, loggers

    class Net(lightning.LightningModule):
        def __init__(self, width=3):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(width, 1)

        def training_step(self, batch):
            self.log("train_loss", loss := self.layer(batch).square().mean() + self.global_step, prog_bar=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", 10.0 + self.current_epoch, prog_bar=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    data = torch.utils.data.DataLoader(torch.ones(8, 3), 2)
    bar = callbacks.TQDMProgressBar()
    lightning.Trainer(max_epochs=2, logger={logger}, log_every_n_steps=2, callbacks=[bar]).fit(Net(), data, data)
"""


@pytest.mark.parametrize(
    ("logger", "expected"),
    [
        ("loggers.WandbLogger()", {"train_loss": [1, 3, 5, 7], "val_loss": [3, 7], "epoch": [1, 3, 5, 7]}),
        ("False", {"train/loss": list(range(1, 9)), "val/loss": [4, 8]}),
    ],
)
def test_lightning(shared_lab, account, logger, expected):
    ended = shared_lab.ends(run := shared_lab.script(LIGHTNING.format(logger=logger), env=account[0]))
    assert steps_of(shared_lab, run) == expected
    assert logger == "False" or ended["spec"]["params"] == {"width": 3}


def test_keras(shared_lab):
    source = """
        import json, keras, numpy as np
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        data = np.ones((8, 2)), np.ones(8)
        history = model.fit(*data, batch_size=2, epochs=3, validation_data=data).history
        model.evaluate(*data)
        model.save_weights("a.weights.h5")
        for rate, expected in ((0.3, 0.3), (0.2, 0.01)):
            model.compile(keras.optimizers.SGD(rate), "mse")
            model.optimizer.build(model.trainable_variables)
            model.load_weights("a.weights.h5")
            assert np.isclose(model.optimizer.learning_rate.numpy(), expected) and model.optimizer.iterations == 12
        print(json.dumps(history["val_loss"]))
    """
    # As in a fork that was given the rate 0.3.
    shared_lab.ends(run := shared_lab.script(source, env={"KERAS_BACKEND": "torch", "STOKER_FORK": "0.3"}))
    curves, truth = shared_lab.curves(run), json.loads(shared_lab.client.logs(run).splitlines()[-1])
    assert curves["val/loss"] == ([4, 8, 12], pytest.approx(truth, abs=1e-4))
    assert curves.keys() == {"loss", "val/loss", "eval/loss"} and {4, 8, 12} <= set(curves["loss"][0])
