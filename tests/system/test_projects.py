"""Projects and tags, from the spec to the lists."""

import pytest

from stoker.runtime.errors import StokerError
from stoker.spec.run import Spec
from stoker.spec.text import parse_overrides


@pytest.mark.parametrize("typed", ["tags=007, 1e-3,on", "tags=[007, 1e-3, on]"])
def test_tags_stay_as_they_were_typed(typed):
    spec = Spec.parse({"command": "true", **parse_overrides([typed, "project=1.10,b"])})
    assert (spec.project, spec.tags, spec.is_sweep) == ("1.10,b", ["007", "1e-3", "on"], False)


def test_a_sweep_hands_them_to_its_runs_and_edits_outlive_the_database(lab):
    def labels(**query):
        return sorted((run["project"], run["tags"]) for run in lab.client.ls(**query))

    sweep = lab.json("run", "project=it's a=b", "tags=draft,x", "params.n=1,2", "--", "echo", "{n}")
    alone = lab.ends(lab.client.run("true", tags="x")["id"])
    assert len(lab.json("ls", "--project", "it's a=b", "--tag", "x", "--tag", "draft")) == 2
    assert labels(filter="project=null") == [(None, ["x"])] and labels(project="it") == []

    lab.client.change(sweep["runs"][0], add_tags=["own"])
    lab.cli("edit", sweep["id"], "--project", "paper", "--untag", "draft")
    lab.client.extend(sweep["id"], choices={"params.n": [3]})
    lab.ends(sweep["id"])
    with pytest.raises(StokerError, match="belongs to each run"):
        lab.client.change(sweep["id"], notes="lost")
    assert lab.client.change(alone["id"], project="paper")["project"] == "paper"
    assert lab.client.change(alone["id"], project="")["project"] is None

    lab.stop()
    for file in lab.home.path.glob("stoker.db*"):
        file.unlink()
    lab.cli("doctor", "--rebuild")
    lab.start()
    assert labels(project="paper") == [("paper", ["x"]), ("paper", ["x"]), ("paper", ["x", "own"])]
    assert lab.client.show(sweep["id"])["project"] == "paper"


def test_a_script_gives_its_own_under_those_of_its_spec(shared_lab):
    def labels(run):
        return run["project"], run["tags"]

    lab = shared_lab
    script = """
        import stoker
        for fold in (1, 2):
            with stoker.init(params={"fold": fold}, project="script's", tags={f"fold{fold}"}) as run:
                run.log({"score": fold})
    """
    first = lab.until(lab.script(script, tags="given"), lambda run: run["children"] and run["state"] == "finished")
    assert labels(first) == ("script's", ["given", "fold1"])
    assert labels(lab.ends(first["children"][0])) == ("script's", ["given", "fold2"])
    both = lab.script("import stoker; stoker.init(project='own', tags='a, b')", project="spec's")
    assert labels(lab.ends(both)) == ("spec's", ["a", "b"])
    wrong = lab.ends(lab.script("import stoker; stoker.init(tags=['x' * 101])"))
    assert labels(wrong) == (None, []) and "100 characters" in wrong["notices"][0]["message"]
