import re

from docs.generate import pages
from tests.lab import REPOSITORY


def test_the_references_are_current():
    for path, content in pages().items():
        assert path.read_text() == content, "run `make docs`"


def test_links_lead_somewhere():
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]:
        for target, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([\w-]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if heading:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert heading in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}, (
                    page.name,
                    heading,
                )
