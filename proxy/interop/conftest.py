import pytest

# Before the first import, so that a failed assertion in the harness shows its values.
pytest.register_assert_rewrite("harness")


@pytest.fixture(scope="session")
def servers():
    from harness.servers import ServerPool

    with ServerPool() as pool:
        yield pool


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"
