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


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from harness.bucket import seaweedfs

    with seaweedfs(tmp_path_factory.mktemp("s3")) as service:
        yield service


@pytest.fixture
def bucket(s3):
    return s3.fresh()
