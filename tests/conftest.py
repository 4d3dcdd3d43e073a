import os
import shutil
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import hypothesis
import pytest
import torch

import gtbench
from gtbench.plugin import registry

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels' module is imported
# Now, not in a fixture: tests list the datasets while they are being collected.
_HOME = tempfile.TemporaryDirectory()
os.environ["GTBENCH_HOME"] = _HOME.name
torch.set_num_threads(1)
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-all", action="store_true", help="fail, not skip, without the data or a program"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("real_data") and not os.environ.get("GTBENCH_DATA"):
        stop = pytest.fail if item.config.getoption("--require-all") else pytest.skip
        stop("GTBENCH_DATA is not set")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["GTBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def run(store):
    """`gtbench.run`, short, in this process and into a new store."""
    return partial(gtbench.run, seeds=1, epochs=12, jobs=1, device="cpu", store=store)


@pytest.fixture
def tune(store):
    """`gtbench.tune`, likewise."""
    return partial(gtbench.tune, seeds=1, epochs=10, jobs=1, device="cpu", store=store)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current folder. Plugins and datasets that commands add from there are forgotten after."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GTBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(
        registry, "_installed_plugins", cache(registry._installed_plugins.__wrapped__)
    )
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(scope="session")
def program(request):
    """Finds a program that a test needs."""
    folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    stop = pytest.fail if request.config.getoption("--require-all") else pytest.skip
    return lambda name: shutil.which(name, path=os.pathsep.join(folders)) or stop(f"needs {name}")
