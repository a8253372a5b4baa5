import sys

from tests.lab import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def train(lab, name, **overrides):
    return lab.ends(lab.client.train(EXAMPLES / name / "spec.yaml", python=sys.executable, **overrides)["id"])


def test_the_image_model_learns(shared_lab):
    assert train(shared_lab, "image_model", epochs=4, seed=1)["summary"]["val/accuracy"] > 0.8


def test_the_gan_trains_both_models_and_shows_samples(shared_lab):
    run = train(shared_lab, "gan", steps=40, params={"show_every": 20})
    assert {"train/critic_loss", "train/generator_loss"} < run["summary"].keys()
    assert [image["step"] for image in shared_lab.client.call("GET", f"/runs/{run['id']}/images")] == [20, 40]


def test_the_distilbert_checkpoint_opens_with_transformers(shared_lab):
    from transformers import BertTokenizer, DistilBertConfig, DistilBertModel, pipeline

    # The real architecture and tokenizer, small enough to need no download.
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *sorted(set((EXAMPLES / "distilbert/requests.csv").read_text().lower().split())),
    ]
    tiny = shared_lab.work / "tiny"
    BertTokenizer(
        vocab={word: index for index, word in enumerate(words)}, model_input_names=["input_ids", "attention_mask"]
    ).save_pretrained(tiny)
    DistilBertModel(
        DistilBertConfig(vocab_size=len(words), dim=16, hidden_dim=16, n_layers=1, n_heads=2)
    ).save_pretrained(tiny)
    run = train(shared_lab, "distilbert", epochs=1, **{"params.model": str(tiny)})
    assert run["step"] == 4
    assert pipeline("text-classification", run["checkpoint"])("the fan")[0]["label"] in ("hardware", "software")
