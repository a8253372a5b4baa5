"""A version of a dataset of conversations."""

from collections import Counter
from functools import cached_property

from stoker.api.datasets import TextPart
from stoker.datasets.chats.shapes import Chat, Form
from stoker.datasets.text.store import TextVersion

# What `model: auto` is on a CPU or a small GPU, and whose template shows an example until a run names another.
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class ChatDataset(TextVersion):
    """Each row's content is a `Chat`."""

    @property
    def form(self) -> Form:
        form: Form = self.manifest["form"]
        return form

    @property
    def columns(self) -> list[str]:
        """Those of the table that held the prompts, if the spec named them."""
        return list(self.manifest["text_columns"])

    @cached_property
    def usual_system(self) -> str | None:
        """The system prompt that a lone text is asked under: that of most conversations, if all have one."""
        firsts = (chat["messages"][0] for chat in self.contents("train"))
        prompts = Counter(first["content"] if first["role"] == "system" else None for first in firsts)
        ((prompt, count),) = prompts.most_common(1)
        return prompt if None not in prompts and 2 * count > prompts.total() else None

    def parts(self, content: Chat) -> list[TextPart]:
        names = {"completion": {"user": "prompt", "assistant": "completion"}, "text": {"assistant": "text"}}
        return [
            {
                "name": names.get(self.form, {}).get(each["role"]) or each["role"],
                "text": each["content"] or str(each.get("tool_calls", "")),
                "marked": each["role"] == "assistant" and each.get("weight") != 0,
            }
            for each in content["messages"]
        ]
