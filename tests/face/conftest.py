import pytest

from tests.face.clips import images_of, track_images


@pytest.fixture(scope="session")
def faces(shared):
    return shared / "data" / "faces"


@pytest.fixture(scope="session")
def talking(shared):
    """A second of a real face, 360 x 288."""
    return images_of(shared / "data" / "grid" / "bbaf2n.mpg", 25)


@pytest.fixture(scope="session")
def talking_track(talking):
    return track_images(talking)
