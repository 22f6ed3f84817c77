import pytest

from support.counting import counting_methods


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "model.pte"
    path.write_bytes(counting_methods().to_executorch().buffer)
    return path
