import pytest

from tests.support.bench import bench_on
from tests.support.fio import use_new_fio


@pytest.fixture
def bench(request, tmp_path, monkeypatch):
    """Its parameter is "local" or "wire". A suffix, as in "wire-new", takes the newer fio."""
    driver, _, version = getattr(request, "param", "local").partition("-")
    if version:
        use_new_fio(tmp_path, monkeypatch)
    with bench_on(driver, tmp_path) as made:
        yield made
