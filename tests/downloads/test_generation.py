"""With a real model from the hub, whose padding is its eos and whose template has no generation marks."""

from transformers import AutoModelForCausalLM

from stoker.datasets.chats.dataset import SMALL_MODEL
from tests.generation.conftest import _workshop, colours, workshop  # noqa: F401
from tests.generation.test_runs import plainly


def test_it_learns_to_answer_briefly_and_its_merged_folder_answers_alike(workshop, colours):  # noqa: F811
    data = {"path": str(colours), "val": 0, "test": 0}
    loop = workshop.train(data, model=SMALL_MODEL, steps=16, batch_size=8, optimizer={"lr": 0.002})
    assert len(loop.trial.spec.model.revision) == 40 and loop.trial.network.packs
    prompts = ["and sky", "tell me about grass again please"]
    answers = [each["answer"] for each in workshop.predict(loop.run.id, *prompts)]
    assert answers == ["blue", "green"]
    merged = workshop.export(loop.run.id, "folder")
    assert list(plainly(AutoModelForCausalLM.from_pretrained(merged), merged, prompts)) == answers
