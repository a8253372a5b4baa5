"""A Transformers sequence classifier, with a last layer of Stoker's own and, for BERT's kin, a quicker way to it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from stoker.models.text.packing import Packed, Padded, Texts, pack, pad
from stoker.runtime.errors import StokerError, did_you_mean

# BERT and its kin. They heed a mask for each pair of tokens, so texts can share a row, and one more of their own
# layers can take the mean of a text's tokens in an export. See `grafting.py`.
PACKABLE = ("bert", "roberta", "xlm-roberta", "camembert", "electra", "distilbert")
# A text's features are its tokens' mean, beside which that layer's residual keeps a little of the first token.
WEIGHT_OF_MEAN = 16
# In `model.freeze`, whatever an architecture calls them.
WORD_EMBEDDINGS = "word_embeddings"
# It leaves no weight after a softmax, and every floating type holds it.
_MASKED = -1e4


class OutputLayer(nn.Module):
    """A linear layer in float32, on features that are centred and scaled so that one rate suits every encoder."""

    def __init__(self, features: int, outputs: int, *, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, features))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.centre, self.spread = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return functional.linear((features.float() - self.centre) / self.spread, self.weight, self.bias)


class Classifier(nn.Module):
    """Gives a row of outputs for each text.

    Args:
        transformer: Any model of `AutoModelForSequenceClassification`. It loses its last layer.
        takes_types: Whether its tokenizer marks the second text of a pair.
    """

    def __init__(self, transformer: Any, *, takes_types: bool) -> None:
        super().__init__()
        config, inner = transformer.config, set(transformer.base_model.modules())
        own = [(name, each) for name, each in transformer.named_modules() if each not in inner]
        self.last_name, last = [(name, each) for name, each in own if isinstance(each, nn.Linear)][-1]
        transformer.set_submodule(self.last_name, nn.Identity())
        self.transformer = transformer
        self.output = OutputLayer(last.in_features, last.out_features, bias=last.bias is not None)
        self.takes_types = takes_types
        is_plain = type(transformer).__module__.startswith("transformers.") and not getattr(config, "is_decoder", False)
        self.packs = is_plain and config.model_type in PACKABLE
        if self.packs:
            for layer in self.bypassed():
                layer.requires_grad_(False)

    def bypassed(self) -> list[nn.Linear]:
        """The layers with which Transformers reads a text's first token, where the mean is taken instead."""
        inner = set(self.transformer.base_model.modules())
        named = self.transformer.named_modules()
        return [each for name, each in named if isinstance(each, nn.Linear) and ("pooler" in name or each not in inner)]

    @property
    def first_position(self) -> int:
        """RoBERTa and its kin count on from their padding token, and pass over it in a text."""
        return int(getattr(getattr(self.transformer.base_model, "embeddings", None), "padding_idx", -1)) + 1

    def batch(self, texts: Texts, shape: tuple[int, int] | None = None) -> Packed | Padded:
        padding = self.transformer.config.pad_token_id
        return pack(texts, padding, shape, skips=self.first_position > 0) if self.packs else pad(texts, padding)

    def forward(self, inputs: Packed | Padded | Tensor) -> Tensor:
        """A tensor holds what `features` gave."""
        outputs: Tensor = self.output(inputs if isinstance(inputs, Tensor) else self.features(inputs))
        return outputs

    def features(self, inputs: Packed | Padded) -> Tensor:
        if isinstance(inputs, Padded):
            return torch.cat([self.read(*group) for group in inputs.groups]).index_select(0, inputs.places)
        ids, types, positions, owners = inputs.grid
        mask = torch.where(owners[:, None, :, None] == owners[:, None, None, :], 0.0, _MASKED)
        states = self._encode(ids, types, mask, position_ids=positions + self.first_position).flatten(0, 1)
        is_own = owners.flatten() == torch.arange(len(inputs.starts), device=ids.device)[:, None]
        return _pooled(states, is_own, states.index_select(0, inputs.starts))

    def read(self, ids: Tensor, types: Tensor | None, mask: Tensor) -> Tensor:
        """The features of texts that have a row each."""
        if self.packs:
            states = self._encode(ids, types, mask)
            return _pooled(states, mask[:, None], states[:, :1])[:, 0]
        given = {"token_type_ids": types} if self.takes_types else {}
        features: Tensor = self.transformer(input_ids=ids, attention_mask=mask, return_dict=True, **given).logits
        return features

    def _encode(self, ids: Tensor, types: Tensor | None, mask: Tensor, **given: Tensor | None) -> Tensor:
        given |= {"token_type_ids": types} if self.takes_types else {}
        states: Tensor = self.transformer.base_model(input_ids=ids, attention_mask=mask, **given)[0]
        return states

    def freeze(self, which: bool | list[str]) -> None:
        """True leaves only the last layer to train. Names are those of the encoder's modules."""
        modules = {
            **dict(self.transformer.named_modules()),
            **dict(self.transformer.base_model.named_modules()),
            WORD_EMBEDDINGS: self.transformer.get_input_embeddings(),
        }
        for name in which if isinstance(which, list) else ():
            if name not in modules:
                top = ", ".join([WORD_EMBEDDINGS, *dict(self.transformer.base_model.named_children())])
                raise StokerError(
                    f"model.freeze: there is no layer {name!r}.{did_you_mean(name, modules)} Some are {top}."
                )
            modules[name].requires_grad_(False)
        if which is True:
            self.transformer.requires_grad_(False)


def _pooled(states: Tensor, is_own: Tensor, firsts: Tensor) -> Tensor:
    with torch.autocast(states.device.type, enabled=False):
        means = is_own.float() @ states.float() / is_own.sum(-1, keepdim=True)
        return functional.layer_norm(firsts + WEIGHT_OF_MEAN * means, [int(states.shape[-1])], eps=1e-12)
