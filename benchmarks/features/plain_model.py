"""The floors of using a model: a bare loop over the same network. It prints what each stage cost.

python plain_model.py image|text|generation NETWORK INPUTS.json
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BATCH, SIDE, ANSWER_TOKENS = 32, 64, 64
costs = {}


@contextmanager
def stage(name: str) -> Iterator[None]:
    began, used = time.perf_counter(), time.process_time()
    yield
    costs[name] = time.perf_counter() - began, time.process_time() - used


class Images:
    def __init__(self, file: str) -> None:
        self.network = torch.load(file, weights_only=False)

    def read(self, paths: list[str]) -> "torch.Tensor":
        import numpy as np
        from PIL import Image

        pixels = np.stack([Image.open(path).convert("RGB").resize((SIDE, SIDE)) for path in paths])
        return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255

    def answer(self, batch: "torch.Tensor") -> object:
        return self.network(batch).argmax(1).numpy()

    score = answer

    def export(self) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        torch.onnx.export(self.network, (images := torch.rand(2, 3, SIDE, SIDE),), "plain.onnx", dynamo=False)
        session = onnxruntime.InferenceSession("plain.onnx")
        session.run(None, {session.get_inputs()[0].name: images.numpy()})


class Texts:
    kind = "AutoModelForSequenceClassification"

    def __init__(self, folder: str) -> None:
        import transformers

        self.network = getattr(transformers, self.kind).from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")

    def read(self, texts: list[str]) -> dict:
        return self.tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)

    def answer(self, batch: dict) -> object:
        return self.network(**batch).logits.softmax(1).tolist()

    score = answer

    def export(self) -> None:
        self.network.save_pretrained("plain")
        self.tokenizer.save_pretrained("plain")


class Chats(Texts):
    kind = "AutoModelForCausalLM"

    def read(self, texts: list[str]) -> dict:
        chats = [[{"role": "user", "content": text}] for text in texts]
        return super().read(self.tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False))

    def answer(self, batch: dict) -> object:
        written = self.network.generate(**batch, do_sample=False, max_new_tokens=ANSWER_TOKENS)
        return self.tokenizer.batch_decode(written)

    def score(self, batch: dict) -> object:
        """Before and after training, on a prompt and an answer as long as that."""
        tokens = batch["input_ids"].repeat(1, 2)
        return [self.network(tokens, labels=tokens).loss for _ in range(2)]


if __name__ == "__main__":
    inputs = json.loads(Path(sys.argv[3]).read_text())
    with stage("open"):
        import torch

        model = {"image": Images, "text": Texts, "generation": Chats}[sys.argv[1]](sys.argv[2])
        torch.set_grad_enabled(False)
        model.answer(model.read(inputs[:1]))
    with stage("one"):
        model.answer(model.read(inputs[1:2]))
    with stage("read"):
        batches = [model.read(inputs[start : start + BATCH]) for start in range(0, len(inputs), BATCH)]
    with stage("answer"):
        answers = [model.answer(batch) for batch in batches]
    with stage("score"):
        scores = [model.score(batch) for batch in batches]
    with stage("export"):
        model.export()
    print(json.dumps(costs))
