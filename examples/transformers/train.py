"""The Transformers Trainer with one added call: `stoker run -- python train.py`, or `python train.py`.

A very small BERT, made from nothing, learns whether a sentence holds the word numbered 1.
"""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed

from stoker.integrations.transformers import attach

set_seed(1)
sentences = [{"input_ids": words, "labels": int(1 in words)} for words in torch.randint(1, 12, (800, 8))]
config = BertConfig(vocab_size=12, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
arguments = TrainingArguments(
    "trainer",
    num_train_epochs=4,
    per_device_train_batch_size=32,
    per_device_eval_batch_size=160,
    learning_rate=0.01,
    logging_steps=1,
    eval_strategy="epoch",
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    BertForSequenceClassification(config),
    arguments,
    train_dataset=sentences[:640],
    eval_dataset=sentences[640:],
    compute_metrics=lambda result: {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()},
)

run = attach(trainer)
trainer.train()
torch.save(trainer.model.state_dict(), run.output / "model.pt")
