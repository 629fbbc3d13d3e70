import pytest

pytest.importorskip("timm")

from classrep.parts import Recipe, Source, borrow_parts


@pytest.fixture(scope="session")
def source():
    return Source(size=64)


@pytest.fixture(scope="session")
def parts(source, shapes):
    return borrow_parts(shapes / "test", shapes / "train", sources=[source], neurons=8, recipe=Recipe(steps=20))
