from tests.vision.conftest import _studio, shapes, studio  # noqa: F401
