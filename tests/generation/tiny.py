"""Language models with random weights that are small enough to train in a second, and chats for them to learn."""

import itertools
import json

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

SYSTEM = "Name the colour."
COLOURS = {"sky": "blue", "grass": "green", "snow": "pure white", "coal": "black as the night"}
_OPENINGS = ["what of", "and", "tell me about", "now", "how is", "please do", "next is", "think of"]
_CLOSINGS = ["", " today", " then", " again please"]

_TURNS = "{% for m in messages %}<start>{{ m.role }}\n{{ m.content }}END\n{% endfor %}"
_CUE = "{% if add_generation_prompt %}<start>assistant\n{% endif %}"
# None has generation marks.
TEMPLATES = {
    # Its padding is its eos, as SmolLM2's is.
    "chatml": _TURNS.replace("END", "</s>") + _CUE,
    # It writes the BOS that its tokenizer also adds, as Llama's does.
    "bos": "{{ bos_token }}{% for m in messages %}"
    "{{ ' ' + m.content + ' ' + eos_token if m.role == 'assistant' else '[INST] ' + m.content + ' [/INST]' }}"
    "{% endfor %}",
    # It refuses a system prompt, and ends a turn with another token than eos, as Gemma's does.
    "strict": "{{ bos_token }}{% if messages[0].role == 'system' %}{{ raise_exception('No system') }}{% endif %}"
    + _TURNS.replace("END", "<end>")
    + _CUE,
    # It marks only the last answer, so a conversation does not begin with its earlier turns, as in Qwen3.
    "rewriting": _TURNS.replace("END", "<end>").replace(
        "{{ m.content }}", "{{ '(thought) ' if loop.last and m.role == 'assistant' else '' }}{{ m.content }}"
    )
    + _CUE,
    "endless": "{% for m in messages %}{{ m.role }}: {{ m.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}",
    "none": None,
}
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
_GATED = {**_SIZES, "intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 256}
ARCHITECTURES = {
    "llama": _GATED,
    "gpt2": {**_SIZES, "n_positions": 256, "hidden_size": 64, "initializer_range": 0.1, "tie_word_embeddings": False},
    "qwen3": {**_GATED, "head_dim": 8},
    "phi": _GATED,
    "gemma3_text": {**_GATED, "head_dim": 8, "sliding_window": 24, "final_logit_softcapping": 5.0},
    "mixtral": {**_GATED, "num_local_experts": 3},
    "lfm2": {**_GATED, "layer_types": ["conv", "full_attention"]},
    "bloom": _SIZES,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def chat(*texts, system=SYSTEM):
    turns = [{"role": role, "content": text} for role, text in zip(itertools.cycle(["user", "assistant"]), texts)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


def colours():
    every = itertools.product(_OPENINGS, _CLOSINGS, COLOURS.items())
    return [chat(f"{opening} {thing}{closing}", colour) for opening, closing, (thing, colour) in every]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_tokenizer(template="chatml"):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    texts = [each["content"] for row in colours() for each in row["messages"]] + ["system user assistant"] * 99
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<s>", "</s>", "<start>", "<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([*texts, *(f" {text}" for text in texts)], trainer)
    if template in ("bos", "strict", "none"):
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    padding = {"pad_token": "</s>"} if template == "chatml" else {}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", **padding)
    tokenizer.chat_template = TEMPLATES[template]
    return tokenizer


def make_model(architecture="llama", **sizes):
    torch.manual_seed(0)
    tokens = {"vocab_size": 400, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    return AutoModelForCausalLM.from_config(
        AutoConfig.for_model(architecture, **ARCHITECTURES[architecture] | tokens | sizes)
    )


def save_model(folder, architecture="llama", template="chatml", **sizes):
    model = make_model(architecture, **sizes)
    # As many published models do. Greedy answers must not be touched by it.
    model.generation_config.update(do_sample=True, temperature=2.0, repetition_penalty=3.0)
    model.save_pretrained(folder)
    make_tokenizer(template).save_pretrained(folder)
    return str(folder)
