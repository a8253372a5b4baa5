import pytest

from tests.vision.studio import write_shapes


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def learned(module_lab, shapes):
    """A finished run that knows the shapes."""
    return module_lab.ends(module_lab.submit(data=str(shapes), epochs=8, batch_size=8, seed=1))
