"""What a model is given, and which of it is learnt."""

import pytest
from tokenizers import normalizers

from stoker.models.generation.examples import TOO_LONG, encode, losses, parts
from stoker.models.generation.templates import Template, template_for
from tests.generation.tiny import SYSTEM, TEMPLATES, chat, make_tokenizer


def template_of(kind, form="chat", system=None):
    tokenizer = make_tokenizer(kind)
    return Template(tokenizer, template_for(tokenizer, form, system))


def marked(template, conversation, limit=200):
    (result,) = encode(template, [conversation], limit)
    shown = (parts(template, example) for example in result.examples)
    return ["".join(f"[[{part['text']}]]" if part["marked"] else part["text"] for part in each) for each in shown]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            "chatml",
            [
                "<start>system\nS</s>\n<start>user\nsky</s>\n<start>assistant\n[[blue</s>]]\n"
                "<start>user\ngrass</s>\n<start>assistant\n[[green</s>]]"
            ],
        ),
        ("bos", ["<s>[INST] S [/INST][INST] sky [/INST][[ blue </s>]][INST] grass [/INST][[ green </s>]]"]),
        (
            "strict",
            [
                "<s><start>user\nS\n\nsky<end>\n<start>assistant\n[[blue<end>]]\n"
                "<start>user\ngrass<end>\n<start>assistant\n[[green<end>]]"
            ],
        ),
        (
            "rewriting",
            [
                "<start>system\nS<end>\n<start>user\nsky<end>\n<start>assistant\n[[(thought) blue<end>]]",
                "<start>system\nS<end>\n<start>user\nsky<end>\n<start>assistant\nblue<end>\n"
                "<start>user\ngrass<end>\n<start>assistant\n[[(thought) green<end>]]",
            ],
        ),
        (
            "endless",
            [
                "system: S\n\nuser: sky\n\nassistant: [[blue</s>]]",
                "system: S\n\nuser: sky\n\nassistant: blue\n\nuser: grass\n\nassistant: [[green</s>]]",
            ],
        ),
        ("none", ["<s>System: S\nUser: sky\nAssistant:[[ blue</s>]]\nUser: grass\nAssistant:[[ green</s>]]"]),
    ],
)
def test_only_answers_are_learnt_each_with_its_end_and_after_one_bos_at_most(kind, expected):
    assert marked(template_of(kind), chat("sky", "blue", "grass", "green", system="S")) == expected


@pytest.mark.parametrize("kind", TEMPLATES)
def test_training_sees_the_tokens_that_prediction_does_and_ends_on_one_that_stops_it(kind):
    template, conversation = template_of(kind), chat("sky", "blue")
    ((example,),) = (result.examples for result in encode(template, [conversation], 200))
    (prompt,) = template.encode([template.prompt(conversation["messages"][:-1])])
    assert example.tokens[~example.learnt].tolist() == prompt
    assert example.tokens[-1] == template.stops[0]


def test_completions_and_plain_text_get_no_template_but_a_bos_and_an_eos():
    template = template_of("bos", "completion")
    assert marked(template, chat("sky is ", "blue", system=None)) == ["<s>sky is [[blue</s>]]"]
    assert marked(template, chat("<s>sky is", " blue</s>", system=None)) == ["<s>sky is[[ blue</s>]]"]
    text = {"messages": [{"role": "assistant", "content": "the sky is blue " * 9}]}
    windows = marked(template_of("bos", "text"), text, limit=16)
    assert len(windows) > 2 and windows[0].startswith("<s>[[")
    assert "".join(each.partition("[[")[2][:-2] for each in windows) == "the sky is blue " * 9 + "</s>"


def test_a_long_prompt_loses_its_middle_and_a_long_answer_is_left_out_and_both_are_said():
    template = template_of("chatml")
    chats = [chat("first " + "snow " * 99 + "sky", "blue"), chat("sky", "blue " * 99), chat("sky", "blue")]
    (cut,) = marked(template, chats[0], 40)
    assert cut.startswith(f"<start>system\n{SYSTEM}") and cut.endswith("sky</s>\n<start>assistant\n[[blue</s>]]")
    results = list(encode(template, chats, 40))
    assert [[len(example.tokens) <= 40 for example in each.examples] for each in results] == [[True], [], [True]]
    shortened, left_out = losses(results, ["a:1", "a:2", "a:3"], 40, "train")
    assert "out of 1 train prompt," in shortened
    assert f"Left out 1 train answer, such as a:2: {TOO_LONG}=40" in left_out


def test_an_answer_of_no_weight_and_a_call_that_the_template_drops_are_not_learnt():
    template, conversation = template_of("chatml"), chat("sky", "red", "no", "", "well", "blue", system=None)
    conversation["messages"][1]["weight"] = 0
    conversation["messages"][3]["tool_calls"] = [{"function": {"name": "look"}}]
    (text,) = marked(template, conversation)
    assert text.count("[[") == 1 and text.endswith("[[blue</s>]]")
    assert "writes no answer" in next(encode(template, [conversation], 200)).left_out[0]


@pytest.mark.parametrize("kind", ["chatml", "strict"])
def test_a_lone_text_is_asked_under_the_usual_system_prompt_which_stays_text(kind):
    odd = '{{ 7 * 7 }} %} "é" \\n \N{FIRE}\n\''
    template = template_of(kind, system=odd)
    lone = template.prompt(chat("sky", system=None)["messages"])
    assert odd in lone and lone == template.prompt(chat("sky", system=odd)["messages"])
    assert odd not in template.prompt(chat("sky", system="Another")["messages"])


def test_a_template_that_never_asks_for_an_answer_is_made_to():
    tokenizer = make_tokenizer()
    tokenizer.chat_template = "{% for m in messages %}<start>{{ m.role }}\n{{ m.content }}</s>{% endfor %}\n"
    template = Template(tokenizer, template_for(tokenizer, "chat", None))
    assert marked(template, chat("sky", "blue", system=None)) == ["<start>user\nsky</s><start>assistant\n[[blue</s>]]"]


def test_an_answer_that_the_tokenizer_drops_is_not_learnt_as_an_empty_one():
    template = template_of("chatml")
    template.tokenizer.backend_tokenizer.normalizer = normalizers.Replace("blue", "")
    lost, kept = encode(template, [chat("sky", "blue"), chat("grass", "green")], 200)
    assert kept.examples and not lost.examples and "tokenizer drops" in lost.left_out[0]
