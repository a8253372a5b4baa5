"""From a conversation to the text that a model gets, and to the part of it that the model is to write.

A template's `generation` marks are not needed. An answer is what its turn adds to the prompt that asks for it, so
training sees the very prompts that prediction does.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import TemplateError

from stoker.datasets.chats.shapes import Chat, Form, Message
from stoker.runtime.errors import StokerError

_MARK = "7f3a9c"
# For data that is no conversation.
_JOINED = "{% for m in messages %}{{ m.content }}{{ eos_token if m.role == 'assistant' else '' }}{% endfor %}"
# For a model that has no template.
_SPEAKERS = (
    "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}"
    "{{ (eos_token if m.role == 'assistant' else '') ~ '\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt else '' }}"
)
_BOS = "{{ '' if messages[0].content.startswith(bos_token) else bos_token }}"
_CUE = "{{ TEXT if add_generation_prompt else '' }}"
_USUAL_SYSTEM = (
    "{% if messages[0].role != 'system' %}"
    "{% set messages = [{'role': 'system', 'content': TEXT}] + messages %}{% endif %}{{ '' }}"
)
_SYSTEM_INTO_USER = (
    "{% if messages[0].role == 'system' and messages | length > 1 %}{% set messages = "
    "[{'role': 'user', 'content': messages[0].content ~ '\\n\\n' ~ messages[1].content}] + messages[2:] %}"
    "{% endif %}{{ '' }}"
)


class Unrenderable(StokerError):
    """The template refuses a conversation."""


class Turn(NamedTuple):
    prompt: str
    answer: str
    ending: str
    """What tells that the answer is over."""


def template_for(tokenizer: Any, form: Form, system: str | None) -> str:
    """One template holds every choice, so an exported model formats its prompts as it learnt them.

    `system` is the prompt that a conversation gets if it has none.
    """
    if tokenizer.eos_token is None:
        raise StokerError("model: its tokenizer has no eos token, so it could not learn to stop. Name another model.")
    if form == "chat" and tokenizer.chat_template:
        template: str = tokenizer.get_chat_template()
    else:
        adds_bos = tokenizer.bos_token_id is not None and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
        template = _BOS * adds_bos + (_SPEAKERS if form == "chat" else _JOINED)
    if cue := _missing_cue(tokenizer, template):
        template = template.removesuffix("\n") + _CUE.replace("TEXT", json.dumps(cue, ensure_ascii=False))
    try:
        asked = [{"role": "system", "content": _MARK}, {"role": "user", "content": "a"}]
        takes_system = _MARK in _render(tokenizer, template, asked, None, prompts=True)
    except Unrenderable:
        takes_system = False
    if not takes_system:
        template = _SYSTEM_INTO_USER + template
    return _USUAL_SYSTEM.replace("TEXT", json.dumps(system, ensure_ascii=False)) + template if system else template


def _missing_cue(tokenizer: Any, template: str) -> str:
    """What opens an answer, where a template never writes it to ask for one. It would count as part of the answer."""
    asked = [{"role": "user", "content": "a"}]
    prompt = _render(tokenizer, template, asked, None, prompts=True)
    whole = _render(tokenizer, template, [*asked, {"role": "assistant", "content": _MARK}], None, prompts=False)
    is_uncued = whole.startswith(prompt) and prompt == _render(tokenizer, template, asked, None, prompts=False)
    return whole[len(prompt) :].partition(_MARK)[0].rstrip(" ") if is_uncued and _MARK in whole else ""


class Template:
    """A tokenizer, with the template that a run uses."""

    def __init__(self, tokenizer: Any, text: str) -> None:
        self.tokenizer, self.text = tokenizer, text
        sample = self._render([{"role": "user", "content": "a"}, {"role": "assistant", "content": _MARK}])
        # What follows a last answer. The model learns it up to the first token that no text is made of.
        self._tail = sample.rpartition(_MARK)[2]
        self._markers = {each: token for each, token in tokenizer.get_added_vocab().items() if each.strip()}
        self._markers[tokenizer.eos_token] = tokenizer.eos_token_id
        found = [(self._tail.find(each), -len(each), each) for each in self._markers if each in self._tail]
        start, _, stop = min(found, default=(0, 0, tokenizer.eos_token))
        self._ending = self._tail[:start] + stop
        self.stops: list[int] = list(dict.fromkeys([self._markers[stop], tokenizer.eos_token_id]))

    def prompt(self, messages: Sequence[Message], tools: Any = None) -> str:
        return self._render(messages or [{"role": "user", "content": ""}], tools, prompts=True)

    def turns(self, chat: Chat) -> list[Turn]:
        """One for each answer that is to be learnt."""
        messages, tools, turns = chat["messages"], chat.get("tools"), []
        for place, message in enumerate(messages):
            if message["role"] != "assistant" or message.get("weight") == 0:
                continue
            prompt, whole = self.prompt(messages[:place], tools), self._render(messages[: place + 1], tools)
            if not whole.startswith(prompt):
                # Such as a prompt that opens a line of reasoning, which the template leaves out of past turns.
                turns.append(Turn(prompt, message["content"], self._ending))
            elif whole.endswith(self._tail):
                turns.append(Turn(prompt, whole[len(prompt) :].removesuffix(self._tail), self._ending))
            else:
                # A call of a tool may end in a marker of its own.
                answer = whole[len(prompt) :].rstrip()
                ending = next((each for each in self._markers if answer.endswith(each)), self._ending)
                turns.append(Turn(prompt, answer.removesuffix(ending), ending))
        # An answer that the data has ended already is not ended twice.
        return [each._replace(answer=each.answer.removesuffix(each.ending)) for each in turns]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The template writes any BOS, so the tokenizer must not add another."""
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return list(self.tokenizer(list(texts), **options)["input_ids"]) if texts else []

    def decode(self, tokens: Sequence[int]) -> str:
        """An answer, up to where it stops."""
        end = next((place for place, token in enumerate(tokens) if token in self.stops), len(tokens))
        return str(self.tokenizer.decode(list(tokens[:end]), skip_special_tokens=True)).strip()

    def _render(self, messages: Sequence[Message], tools: Any = None, *, prompts: bool = False) -> str:
        return _render(self.tokenizer, self.text, messages, tools, prompts=prompts)


def _render(tokenizer: Any, template: str, messages: Sequence[Message], tools: Any, *, prompts: bool) -> str:
    try:
        options = {"chat_template": template, "tokenize": False, "add_generation_prompt": prompts}
        return str(tokenizer.apply_chat_template(list(messages), tools=tools, **options))
    except (TemplateError, TypeError, ValueError) as error:
        raise Unrenderable(f"the model's chat template refuses it ({error!s:.200})") from None
