import shutil

import pytest
import torch
from safetensors.torch import save_file

from stoker.models.vision.export import export_bundle
from stoker.models.vision.networks import BUILT_IN
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.runtime.start import open_run
from stoker.server.forms.networks import timm_names
from stoker.spec.model import BUILT_IN_NETWORKS, ModelSpec
from stoker.worker import model_jobs
from tests.vision.studio import write_shapes

NET = """
    import torch
    from sizes import WIDTH

    class Net(torch.nn.Module):
        def __init__(self, classes, channels, size):
            super().__init__()
            self.conv = torch.nn.Conv2d(channels, WIDTH, 3, padding=1)
            self.out = torch.nn.Linear(WIDTH * size * size, classes)

        def forward(self, images):
            return self.out(self.conv(images).view(len(images), -1)).log_softmax(1)

    def build(n, channels, size):
        with open("built.log", "a") as log:
            log.write("built")
        return Net(n, channels, size)
"""


def test_an_earlier_runs_head_is_matched_by_class_name(studio, learned, tmp_path, capsys):
    data = write_shapes(tmp_path, {"checks": 5, "stripes": 5}, size=24, channels=1)
    before = studio.weights(learned.run.id, "best")
    loop = studio.train(data, model=f"run:{learned.run.id}", steps=1, optimizer={"lr": 0})
    after = studio.weights(loop.run.id)
    assert torch.equal(after["conv1.weight"], before["conv1.weight"])
    assert torch.equal(after["head.weight"][1], before["head.weight"][2])
    assert not after["head.weight"][0].any()
    assert "New to it: checks" in capsys.readouterr().err


def test_several_files_load_in_order_with_a_report(studio, shapes, learned, tmp_path, capsys):
    weights = studio.weights(learned.run.id)
    first = {**weights, "head.weight": torch.ones(7, 64), "head.bias": torch.ones(7), "extra": torch.ones(1)}
    first["conv2a.weight"] = torch.ones(2, 2)
    torch.save({"epoch": 3, "state_dict": {f"module.{key}": value for key, value in first.items()}}, tmp_path / "a.pt")
    save_file({"conv1.weight": weights["conv1.weight"] * 2}, tmp_path / "b.safetensors")
    files = [str(tmp_path / "a.pt"), str(tmp_path / "b.safetensors")]
    loaded = studio.prepare(shapes, model={"name": "convnet", "weights": files}).model.state_dict()
    assert torch.equal(loaded["conv1.weight"], weights["conv1.weight"] * 2)
    assert torch.equal(loaded["conv2b.weight"], weights["conv2b.weight"])
    report = capsys.readouterr().err
    for told in ("(head) is new, for 3 classes", "random: conv2a.weight.", "is (2, 2), not (64,", "Not used: extra."):
        assert told in report


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_useless_weight_files_are_refused(studio, shapes, tmp_path):
    torch.save({"weight": Trap(tmp_path / "sprung")}, tmp_path / "pickled.pt")
    torch.save({"other.weight": torch.ones(3)}, tmp_path / "other.pt")
    torch.save([1, 2], tmp_path / "list.pt")
    (tmp_path / "torn.safetensors").write_bytes(b"\x10\0\0")
    for name, message in [
        ("pickled.pt", "pickled model is refused"),
        ("other.pt", "none of the 1 tensors in other.pt fits"),
        ("list.pt", "no named tensors"),
        ("torn.safetensors", "cannot be read as weights"),
    ]:
        with pytest.raises(StokerError, match=message):
            studio.prepare(shapes, model={"name": "convnet", "weights": str(tmp_path / name)})
    assert not (tmp_path / "sprung").exists()
    with pytest.raises(StokerError, match=r"name the network in model\.name"):
        studio.prepare(shapes, model={"weights": str(tmp_path / "other.pt")})


def test_a_bundle_brings_its_network(studio, shapes, learned, tmp_path):
    export_bundle(studio.trained(learned.run.id), bundle := tmp_path / "shapes.safetensors")
    loaded = studio.prepare(shapes, model=str(bundle)).model.state_dict()
    torch.testing.assert_close(loaded, studio.weights(learned.run.id, "best"), rtol=0, atol=0, check_stride=False)


def test_own_code_travels_with_its_checkpoints(studio, shapes, tmp_path):
    def train(width):
        return studio.train(shapes, code={"net.py": NET, "sizes.py": f"WIDTH = {width}"}, model="net.py:build", steps=2)

    narrow, wide = train(2), train(5)
    child = studio.submit(shapes, model=f"run:{narrow.run.id}", steps=3)
    shutil.copytree(studio.home.run(narrow.run.id).checkpoints, tmp_path / "copied")
    shutil.rmtree(studio.home.run(narrow.run.id).path)
    studio.attempt(child, pause_at=1)
    studio.attempt(child)
    for _ in range(2):
        assert Trained.open(tmp_path / "copied").model.conv.out_channels == 2
        assert studio.trained(wide.run.id).model.conv.out_channels == 5
    assert studio.trained(child).model.conv.out_channels == 2

    export_bundle(studio.trained(child), bundle := tmp_path / "own.safetensors")
    with pytest.raises(StokerError, match="whose code it does not hold"):
        Trained.open(bundle)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def build(n): return nn.Linear(5, n)", r"fails on a batch of shape \(2, 3, 16, 16\)"),
        ("def build(): return nn.Sequential(nn.Flatten(), nn.LazyLinear(10))", r"3 classes.*shape \(2, 10\)"),
        ("def build(n): return 'net'", "should return a torch module"),
        ("def build(n, depth): ...", "cannot be called.*depth"),
        ("def built(n): ...", "Did you mean 'built'"),
        ("def build(n:", "net.py, line 2: SyntaxError"),
        ("import nowhere", "net.py, line 2: ModuleNotFoundError"),
        ("def build(n):\n return nn.Linaer(5, n)", "net.py, line 3: AttributeError.*Linaer"),
        ("def build(n):\n return nn.Linear(-5, n)", "net.py, line 3: RuntimeError.*negative"),
        ("class build(nn.Flatten):\n def forward(self, x):\n  return y", "net.py, line 4: NameError"),
        ("class build(nn.Flatten):\n def forward(self, x):\n  return x.view(7)", "batch of .*net.py, line 4: shape"),
    ],
)
def test_a_faulty_network_is_named_before_the_first_step(studio, shapes, body, message):
    with pytest.raises(StokerError, match=message):
        studio.prepare(shapes, code={"net.py": f"from torch import nn\n{body}"}, model="net.py:build")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("resnet5o", "Did you mean 'resnet50'"),
        ("LeNet", "Did you mean 'lenet'"),
        ("resnet18.nonsense", "It has resnet18.a1_in1k"),
        ({"name": "lenet", "weights": "pretrained"}, "no pretrained weights for lenet"),
        ({"name": "lenet", "freeze": True}, "starts from random weights"),
        ({"name": "lenet", "freeze": ["conv"]}, "Did you mean 'conv[12]'"),
        ({"name": "lenet", "freeze": ["conv1", "conv2", "hidden", "head"]}, "no weights are left to train"),
        ({"name": "lenet", "size": 8}, "at least 16 pixels"),
    ],
)
def test_a_wrong_model_names_the_fix(studio, shapes, model, message):
    with pytest.raises(StokerError, match=message):
        studio.prepare(shapes, model=model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("net.py", "as in net.py:build"),
        ("best.pt", "give it as model.weights"),
        ("run:", "a run's id"),
        ({"name": "run:abc", "weights": "none"}, "brings its own"),
        ({"weights": []}, "a list of files"),
        ({"freeze": "backbone"}, "true, false or a list"),
    ],
)
def test_the_spec_refuses_what_cannot_be_meant(model, message):
    with pytest.raises(StokerError, match=message):
        ModelSpec.parse(model)


def test_the_form_knows_the_networks_that_there_are():
    from timm.models._registry import _model_entrypoints

    assert timm_names() == _model_entrypoints.keys()
    assert set(BUILT_IN_NETWORKS) == BUILT_IN.keys()


def test_the_check_tries_a_network_and_leaves_the_run_as_it_was(studio, shapes):
    def check(net):
        code = {"net.py": net, "sizes.py": "WIDTH = 2"}
        folder = studio.home.run(studio.submit(shapes, code=code, model="net.py:build"))
        before = sorted(folder.path.rglob("*"))
        with open_run("check", {}) as job:
            answer = model_jobs.check(job, {"run": folder.id}, lambda *_: None)
        assert sorted(folder.path.rglob("*")) == before
        return answer

    assert check(NET) == {"network": "net.py:build"}
    with pytest.raises(StokerError, match="fails on a batch"):
        check(NET.replace("padding=1", "padding=0"))
    with pytest.raises(StokerError, match=r"net\.py, line 2: SyntaxError"):
        check("device = 'cuda'\ndef build(:")
    # These may well work on a GPU.
    assert "unsure" in check(NET.replace("return self.out(", "raise RuntimeError('no such kernel'); return self.out("))
    assert "unsure" in check(NET.replace("padding=1", "padding=int(torch.cuda.is_available())"))
