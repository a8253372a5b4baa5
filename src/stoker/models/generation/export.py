"""A fine-tuned model as a folder that other programs load."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers.pytorch_utils import Conv1D

from stoker.datasets.exported_history import write_history
from stoker.models.generation.decoding import greedy
from stoker.models.generation.lora import SCALE, linear_layers
from stoker.models.generation.network import outline
from stoker.models.generation.trained import Trained
from stoker.runtime.errors import StokerError

_PROBE = [{"role": "user", "content": "Which words come next, and why?"}]


def export_adapter(trained: Trained, folder: Path) -> None:
    """For PEFT and vLLM. It names its base and the revision, and does not load their weights."""
    from peft import LoraConfig

    base, rank = trained.metadata.base, trained.metadata.rank
    if not rank:
        raise StokerError("This run trained all weights, so it has no adapter. Export it without --adapter.")
    model = outline(base)
    names = linear_layers(model)
    kinds = sorted({name.rpartition(".")[2] for name in names})
    # PEFT takes every module whose name ends in one of these, so short names serve only where they match no other.
    is_exact = {name for name, _ in model.named_modules() if name.rpartition(".")[2] in kinds} == set(names)
    LoraConfig(
        task_type="CAUSAL_LM",
        base_model_name_or_path=base.name,
        revision=None if base.is_local else base.revision,
        r=rank,
        lora_alpha=SCALE * rank,
        target_modules=kinds if is_exact else names,
        fan_in_fan_out=isinstance(model.get_submodule(names[0]), Conv1D),
        inference_mode=True,
    ).save_pretrained(str(folder))
    save_file(trained.adapter_on(model).as_peft(), folder / "adapter_model.safetensors", {"format": "pt"})
    _save_prompting(trained, folder)


@torch.no_grad()
def export_merged(trained: Trained, folder: Path) -> float:
    """In float32, since merging in a narrower type changes answers. Returns how far merging moved any logit."""
    tokens = torch.tensor(trained.template.encode([trained.template.prompt(_PROBE)]), device=trained.device)
    before = trained.network().as_loaded()(tokens).logits
    model = trained.merged().as_loaded()
    model.generation_config = greedy(trained.template, trained.metadata.most_tokens)
    model.save_pretrained(folder)
    _save_prompting(trained, folder)
    write_history(trained.source, folder)
    return float((model(tokens).logits - before).abs().max())


def _save_prompting(trained: Trained, folder: Path) -> None:
    """The template that it learnt under, and the tokens that end its answers."""
    tokenizer = trained.template.tokenizer
    # Plain text teaches a model no new way to be asked.
    if trained.metadata.form != "text":
        tokenizer.chat_template = trained.metadata.template
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.save_pretrained(folder)
    greedy(trained.template, trained.metadata.most_tokens).save_pretrained(folder)
