import pytest

from tools.builds import standalone


@pytest.fixture(scope="session")
def prefix():
    """An installation of the standalone runtime, with its functions for Java."""
    return standalone("host", VKQ_BUILD_JNI="ON")
