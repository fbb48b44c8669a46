import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import labelled
import models
import numpy as np
import pytest
from rigs.board import Board
from rigs.phone import Phone
from rigs.rig import CORES, wait_for
from support import DEVELOPMENT_LIST, need_program, need_test_tool, need_zig

TESTS = Path(__file__).parent


def pytest_configure(config):
    from edgegauge.envs.folders import cache_folder, environments_folder

    # Converters stay where `make setup` put them; everything else of the user's is left alone.
    os.environ["EDGEGAUGE_ENVS_DIR"] = str(environments_folder())
    # Building glibc's start-up files anew would take a minute in all.
    os.environ.setdefault("ZIG_GLOBAL_CACHE_DIR", str(cache_folder() / "zig"))
    os.environ["PYTHONPATH"] = str(TESTS / "plugin")
    # A test that builds a package gets the tested build backend.
    os.environ["UV_BUILD_CONSTRAINT"] = DEVELOPMENT_LIST.path.as_uri()
    os.environ.pop("COLUMNS", None)


def pytest_collection_modifyitems(config, items):
    if os.environ.get("EDGEGAUGE_TEST_DATA") == "none":
        left_out = [item for item in items if "test_data" in item.fixturenames]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if "test_data" not in item.fixturenames]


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
    # Tests assert no speeds, so they run side by side, and beside the user's own jobs.
    os.environ["EDGEGAUGE_LOCK_DIR"] = str(tmp_path_factory.mktemp("lock"))


@pytest.fixture(autouse=True)
def _same_random_values(request, monkeypatch):
    """Gives a test the same values from its module's RANDOM, whichever tests ran before it."""
    if hasattr(request.module, "RANDOM"):
        monkeypatch.setattr(request.module, "RANDOM", np.random.default_rng(1))


@pytest.fixture
def made_up_ms(monkeypatch):
    """The real calls are made, and each is said to take `cost(setup, generation)` milliseconds."""
    from edgegauge.search.settings.screening import Screener
    from edgegauge.timing.turns import QueuedTurn

    record = QueuedTurn.record

    def use(cost):
        def with_made_up_times(turn, played):
            ns = round(1e6 * cost(turn.owner.measurement.setup, turn.owner.result.index))
            record(turn, played._replace(times=[ns] * len(played.times)))

        def quick_ms(screener, config):
            tried = screener.tried.get(config)
            return cost(tried.checked.setup, 0) if tried and tried.checked.passed else None

        monkeypatch.setattr(QueuedTurn, "record", with_made_up_times)
        monkeypatch.setattr(Screener, "quick_ms", quick_ms)

    return use


@pytest.fixture
def clock_by_size(made_up_ms):
    """Each call is said to take a time that grows with its file's size."""
    made_up_ms(lambda setup, generation: setup.artifact.model.path.stat().st_size ** 0.5 / 1000)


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


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Labelled with what `net` says of them."""
    return labelled.Pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def datasets(test_data):
    return test_data / "corpus" / "datasets"


@pytest.fixture(scope="session")
def speech():
    """Five recordings that name playing cards, at 16 kHz, each with its words."""
    folder = need_test_tool("speech") / "usr/share/pocketsphinx/test/data/cards"
    lines = re.findall(r"<s>(.*)</s> *\((\w+)\)", (folder / "cards.transcription").read_text())
    return {folder / f"{name}.wav": words.strip() for words, name in lines}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # No name resolves, so Chromium's own services reach nothing.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    program = need_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def postgres_url():
    """An empty database. Its users are one xdist group, since one of them crashes the server."""
    import psycopg

    folder, name = os.environ.get("EDGEGAUGE_TEST_POSTGRES"), f"lab_{secrets.token_hex(4)}"
    if not folder:
        pytest.skip("set EDGEGAUGE_TEST_POSTGRES to the folder of `.ci/postgres start FOLDER`")
    with psycopg.connect(host=folder, user="lab", dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"postgresql://lab@/{name}?host={folder}"


@pytest.fixture(
    params=["sqlite", pytest.param("postgres", marks=pytest.mark.xdist_group("postgres"))]
)
def database(request, tmp_path):
    from edgegauge.lab.database import Database

    is_file = request.param == "sqlite"
    opened = Database(str(tmp_path / "lab") if is_file else request.getfixturevalue("postgres_url"))
    yield opened.migrate()
    opened.engine.dispose()


@pytest.fixture
def program(tmp_path, net, monkeypatch):
    """Makes a stand-in for a maker's program, and gives the option that names it."""
    monkeypatch.setenv("STAND_IN_MODEL", str(net))

    def make(name, script=None):
        path = tmp_path / f"my {name}"
        command = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in.py")), name])
        path.write_text(f"#!/bin/sh\n{script or f'exec {command} ' + chr(34) + '$@' + chr(34)}\n")
        path.chmod(0o755)
        return f"program={path}"

    return make


def _started(make):
    need_zig()
    if len(CORES) < 2:
        pytest.skip("needs two cores")
    isolate = [need_program("unshare"), "--user", "--map-root-user", "--net", "true"]
    if subprocess.run(isolate, capture_output=True).returncode:
        pytest.skip("this user may not create namespaces")
    # A socket's path must be short, and pytest's own folders are not.
    rig = make(Path(tempfile.mkdtemp(prefix="rig")))
    yield rig
    rig.stop()


@pytest.fixture(scope="session")
def _phone():
    tree = need_test_tool("phone")
    yield from _started(lambda folder: Phone(folder, tree))


@pytest.fixture(scope="session")
def _board():
    need_program("ssh")
    tools = need_test_tool("sshd").parent
    yield from _started(lambda folder: Board(folder, tools))


def _attached(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.bin), prepend=os.pathsep)
    rig.reset_hardware()
    assert wait_for(rig.connect)
    return rig


@pytest.fixture
def phone(_phone, monkeypatch):
    return _attached(_phone, monkeypatch)


@pytest.fixture
def board(_board, monkeypatch):
    return _attached(_board, monkeypatch)


@pytest.fixture(params=["phone", "board"])
def device(request):
    """The phone has the native supervisor and worker, and the board the Python ones."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def reseed(request):
    """A module's `RANDOM` gives a test the same values, whichever tests ran before it."""
    if random := getattr(request.module, "RANDOM", None):
        random.bit_generator.state = type(random.bit_generator)(0).state


@pytest.fixture(scope="session")
def paged_lab(tmp_path_factory, pictures):
    from rigs.lab_pages import lab_with_cups

    yield from lab_with_cups(tmp_path_factory.mktemp("lab"), pictures)
