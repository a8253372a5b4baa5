"""The shapes in which people keep such data, and the one that they are all stored in."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NotRequired, TypedDict

from stoker.datasets.sources.sheets import plain
from stoker.runtime import syntax

# A completion is stored as a user's turn and an answer, and plain text as an answer alone.
Form = Literal["chat", "completion", "text"]
# Its `role` and `content`, and what else a template may read. An answer whose `weight` is 0 is not learnt.
Message = dict[str, Any]

_LISTS = ("messages", "conversations", "conversation")
_PAIRS = (("instruction", "output"), ("instruction", "response"), ("prompt", "completion"), ("prompt", "response"))
# These may as well be a text and its class, so they count only once the task is named.
_LIKELY_PAIRS = (("question", "answer"), ("input", "output"), ("source", "target"), ("prompt", "answer"))
HEADINGS = (*_LISTS, *dict.fromkeys(name for pair in (*_PAIRS, *_LIKELY_PAIRS) for name in pair), "text")
EXPECTED = "messages; conversations; instruction, input and output; prompt and completion; or text"
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}


class Chat(TypedDict):
    messages: list[Message]
    tools: NotRequired[list[Any]]


class Unusable(Exception):
    """Its text says what is wrong with a row."""


def is_plainly_one(row: Mapping[str, Any]) -> bool:
    """Whether a table that has this row is for generation, though nobody said so."""
    cells = {plain(key): value for key, value in row.items()}
    has_list = any(isinstance(_parsed(cells.get(key)), list) for key in _LISTS)
    is_text = cells.keys() - {"id", "meta", "metadata", "url", ""} == {"text"}
    return has_list or is_text or ("label" not in cells and any(cells.keys() >= set(pair) for pair in _PAIRS))


def from_columns(row: Mapping[str, Any], prompt: Sequence[str], answer: str | None) -> dict[str, Any]:
    """A row in a known shape, from the columns that a user has named. With no `answer` it is plain text."""
    cells = {plain(key): _text(value) for key, value in row.items() if value is not None and value == value}
    joined = "\n\n".join(filter(None, (cells.get(plain(name)) for name in prompt)))
    if answer is None:
        return {"text": joined}
    return {"system": cells.get("system"), "prompt": joined, "response": cells.get(plain(answer), "")}


def read_row(row: Mapping[str, Any], *, answered: bool = True) -> tuple[Form, Chat]:
    """With `answered`, it ends in an answer. Otherwise it ends where one is wanted, and may lack it."""
    # pandas writes a missing cell as NaN.
    cells = {plain(key): value for key, value in row.items() if value is not None and value == value}
    form, messages = _messages(cells, answered)
    if form == "chat" and (system := _text(cells.get("system", ""))) and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    if form == "chat" and messages[0]["role"] == "assistant":
        # A greeting answers nothing.
        messages[0]["weight"] = 0
    if answered:
        while messages and (messages[-1]["role"] != "assistant" or messages[-1].get("weight") == 0):
            messages.pop()
        if not messages:
            raise Unusable("it has no answer by the assistant")
        if not (messages[-1]["content"].strip() or messages[-1].get("tool_calls")):
            raise Unusable("its text is empty" if form == "text" else "its answer is empty")
    elif messages[-1]["role"] == "assistant":
        messages = [{"role": "user", "content": messages[0]["content"]}] if form == "text" else messages[:-1]
    tools = _parsed(cells.get("tools"))
    return form, {"messages": messages, "tools": tools} if tools and isinstance(tools, list) else {"messages": messages}


def _messages(cells: Mapping[str, Any], answered: bool) -> tuple[Form, list[Message]]:
    for key in _LISTS:
        if key in cells:
            return "chat", _listed(cells[key], key)
    for asks, answers in (*_PAIRS, *_LIKELY_PAIRS):
        if asks in cells and (answers in cells or not answered):
            return _pair(cells, asks, answers)
    if "text" in cells:
        return "text", [{"role": "assistant", "content": _text(cells["text"])}]
    raise Unusable(f"it has none of: {EXPECTED}")


def _pair(cells: Mapping[str, Any], asks: str, answers: str) -> tuple[Form, list[Message]]:
    prompt, answer = cells[asks], cells.get(answers, "")
    if isinstance(prompt, list):
        given = [each | {"weight": 0} if each["role"] == "assistant" else each for each in _listed(prompt, asks)]
        is_listed = isinstance(answer, list)
        return "chat", given + (_listed(answer, answers) if is_listed else _turns(None, answer))
    if asks != "instruction":
        return "completion" if answers == "completion" else "chat", _turns(prompt, answer)
    parts = (_text(prompt), _text(cells.get("input", cells.get("context", ""))))
    history = _parsed(cells.get("history"))
    pairs = [each for each in history if isinstance(each, list) and len(each) == 2] if isinstance(history, list) else []
    return "chat", [turn for pair in (*pairs, ("\n\n".join(filter(None, parts)), answer)) for turn in _turns(*pair)]


def _turns(prompt: Any, answer: Any) -> list[Message]:
    pairs = (("user", prompt), ("assistant", answer))
    return [{"role": role, "content": _text(content)} for role, content in pairs if content is not None]


def _listed(value: Any, key: str) -> list[Message]:
    listed = _parsed(value)
    if not (listed and isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
        raise Unusable(f"its {key} are not a list of objects")
    return list(map(_message, listed))


def _message(given: dict[str, Any]) -> Message:
    rest = {key: value for key, value in given.items() if value is not None}
    speaker, content = rest.pop("role", None) or rest.pop("from", None), rest.pop("content", rest.pop("value", None))
    if (role := _ROLES.get(str(speaker).strip().lower())) is None:
        raise Unusable(f"a message has the role {speaker!r:.40}, and not system, user, assistant or tool")
    if content is None and not rest.get("tool_calls"):
        raise Unusable("a message has no content")
    if isinstance(content, list) and content and all(isinstance(each, dict) and "type" in each for each in content):
        if not all(isinstance(each.get("text"), str) for each in content):
            raise Unusable("a message holds something other than text")
        content = "".join(each["text"] for each in content)
    for call in calls if isinstance(calls := rest.get("tool_calls"), list) else ():
        # OpenAI's format holds them as JSON text, which a template would quote again.
        if isinstance(call, dict) and isinstance(function := call.get("function"), dict):
            function["arguments"] = _parsed(function.get("arguments"))
    return {"role": role, "content": _text("" if content is None else content), **rest}


def _text(value: Any) -> str:
    """An answer that is a number or an object is learnt as its JSON. Half a surrogate pair has no tokens."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="replace").decode()


def _parsed(value: Any) -> Any:
    """A table's cell holds a list as JSON, or if pandas wrote it, as Python does."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return json.loads(json.dumps(syntax.literal(value.strip())))
    return value
