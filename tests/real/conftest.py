import pytest
from harness import ROOT, certificates
from harness.process import run
from harness.s3 import BUCKET, Minio


def pytest_collection_modifyitems(items):
    # Last, because `cargo install` moves the program out of target/debug.
    items.sort(key=lambda item: item.path.name == "test_packaging.py")


@pytest.fixture(scope="session")
def probes(tmp_path_factory):
    """What kube-apiserver logged for a list of ordinary and odd requests."""
    log = tmp_path_factory.mktemp("probes") / "probes.log"
    run("zstd", "--decompress", ROOT / "tests/data/probes.log.zst", "-o", log)
    return log


@pytest.fixture(scope="session")
def certs(tmp_path_factory):
    return certificates.make(tmp_path_factory.mktemp("certs"))


@pytest.fixture
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        server.files.create_dir(BUCKET)
        yield server
