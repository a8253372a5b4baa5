"""Encoders with random weights that are small enough to train in a second, and texts for them to learn."""

import csv
import json

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

TOPICS = {"None": ["cat", "dog", "horse"], "007": ["car", "bus", "train"], "N/A": ["rain", "sun", "snow"]}
FILLERS = ["the", "a", "my", "is", "was", "here", "there", "today", "again", "so", "very", "old", "new", "that"]
POSITIONS = 40
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": POSITIONS}
_BERT = {**_SIZES, "intermediate_size": 48}
ARCHITECTURES = {
    # So few features bear little dropout.
    "bert": {**_BERT, "hidden_dropout_prob": 0.01, "attention_probs_dropout_prob": 0.01},
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert", "mpnet", "modernbert", "llama"), _BERT),
    "electra": {**_BERT, "embedding_size": 16},
    "distilbert": {**_SIZES, "hidden_dim": 48},
    "gpt2": _SIZES,
}


def write_encoder(folder, kind="bert"):
    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *FILLERS, *(word for each in TOPICS.values() for word in each)]
    core = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"unk_token": "[UNK]", "eos_token": "[SEP]"}
    # A decoder's adds no marks, and has nothing to pad with.
    if kind not in ("gpt2", "llama"):
        marks = [("[CLS]", 0), ("[SEP]", 2)]
        core.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", marks)
        special["pad_token"] = "[PAD]"
    names = ["input_ids", *["token_type_ids"] * (kind in ("bert", "electra")), "attention_mask"]
    PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=names, **special).save_pretrained(folder)
    ids = {"pad_token_id": 1 if "pad_token" in special else None, "bos_token_id": 0, "eos_token_id": 2}
    config = AutoConfig.for_model(kind, vocab_size=len(words), initializer_range=0.1, **ids, **ARCHITECTURES[kind])
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def sentence(rng, *topics):
    words = [*rng.choice(FILLERS, rng.integers(2, 7)), *(rng.choice(TOPICS[topic]) for topic in topics)]
    return " ".join(rng.permutation(words))


def rows(count=150, task="classification", seed=0):
    """Each is a text and its label."""
    rng, names = np.random.default_rng(seed), list(TOPICS)
    for number in range(count):
        if task == "multilabel":
            chosen = [place for place in range(3) if (number % 7 + 1) >> place & 1]
            yield sentence(rng, *(names[place] for place in chosen)), "|".join(f"tag{place}" for place in chosen)
        else:
            value = round(1000 + 50 * (number % 3) + rng.normal(), 2)
            yield sentence(rng, names[number % 3]), value if task == "regression" else names[number % 3]


def write_table(path, table, header=("text", "label")):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in table)
        else:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(
                [*[header] * bool(header), *table]
            )
    return path
