import os
from pathlib import Path

import models
import pytest

TESTS = Path(__file__).parent


def pytest_configure(config):
    from edgegauge.envs.folders import environments_folder

    # Converters stay where `make setup` put them; everything else of the user's is left alone.
    os.environ["EDGEGAUGE_ENVS_DIR"] = str(environments_folder())
    os.environ["PYTHONPATH"] = str(TESTS / "plugin")
    os.environ.pop("COLUMNS", None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skip fails in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    os.environ["EDGEGAUGE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["EDGEGAUGE_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("EDGEGAUGE_TEST_DATA")
    if not folder or not Path(folder, "corpus").is_dir():
        pytest.skip("EDGEGAUGE_TEST_DATA does not name the folder with the corpus")
    return Path(folder)


@pytest.fixture(scope="session")
def corpus(test_data):
    return test_data / "corpus" / "models"


@pytest.fixture(scope="session")
def net(tmp_path_factory):
    """A small float classifier of colour pictures, as .tflite."""
    return models.classifier_tflite(tmp_path_factory.mktemp("models") / "net.tflite")


@pytest.fixture(scope="session")
def onnx_net(tmp_path_factory):
    return models.classifier_onnx(tmp_path_factory.mktemp("models") / "net.onnx")
