"""What the first user of a device can tell us: `--verbose`, and `doctor --bundle`."""

import getpass
import json
import time
from pathlib import Path

import pytest
from rigs.phone import PROPERTIES, SERIAL
from support import cli, quick

import edgegauge
from edgegauge.targets import connection
from edgegauge.targets.bundle import replay
from edgegauge.targets.local import LocalTarget


def test_verbose_shows_commands_and_what_workers_print(net):
    arguments = ("run", net, "-r", "faulty,fault=chatter", "--runs=1")
    said = cli(*arguments, "--verbose").stderr
    assert "boot.py worker" in said and "op=load" in said and "a runtime's own words" in said
    assert "op=load" not in cli(*arguments).stderr


def test_a_bundle_replays_and_names_nobody(phone, tmp_path):
    identifiers = "\n[ro.serialno]: [R58M12ABCDE]\n[persist.sys.device_name]: [Phone of Someone]"
    phone.write("properties", PROPERTIES + identifiers)
    phone.write("dumpsys/power", "  mWakefulness=Dozing")
    phone.write(
        "dumpsys/battery", "  present: true\n  level: 9\n  scale: 100\n  Serial: BX77120034"
    )
    phone.heat(61.5, throttling=True)
    path = tmp_path / "bundle.json"
    found = edgegauge.doctor("litert:xnnpack", target=phone.target, bundle=path)
    text, (machine, state) = path.read_text(), replay(path)
    for private in ("R58M12ABCDE", "Someone", "BX77120034", SERIAL):
        assert private not in text
    assert getpass.getuser() == "root" or str(Path.home()) not in text
    (real,) = found.machines
    assert (machine.device, machine.core_kinds) == ("Test phone", real.core_kinds)
    assert (state.celsius, state.screen, state.battery.percent) == (61.5, "dozing", 9)
    bundle = json.loads(text)
    assert bundle["rows"][0]["status"] == "ok" and any("op=load" in line for line in bundle["log"])


def test_a_device_that_cannot_be_reached_still_gives_a_bundle(phone, tmp_path):
    with pytest.raises(edgegauge.EdgegaugeError):
        edgegauge.doctor(target="adb:ABSENT123456", bundle=tmp_path / "bundle.json")
    text = (tmp_path / "bundle.json").read_text()
    assert json.loads(text)["error"] and "ABSENT123456" not in text


def test_a_screen_that_goes_off_is_a_warning(phone, net):
    def progress(text, done):
        if "timing" in text and done:
            phone.write("dumpsys/power", "  mWakefulness=Asleep")

    phone.write("dumpsys/power", "  mWakefulness=Awake")
    record = quick(net, "litert", target=phone.target, runs=3, progress=progress)
    assert any("from awake to asleep" in warning for warning in record.warnings)


def test_a_suspended_controller_keeps_its_local_supervisor(monkeypatch):
    monkeypatch.setattr(LocalTarget, "controller_patience", 2)
    monkeypatch.setattr(connection.Connection, "beat", lambda self: None)
    with connection.connect(LocalTarget()) as link:
        time.sleep(3)
        assert link.execute(["true"], 30).status == 0
    assert LocalTarget.supervisor_patience > 24 * 3600


def test_a_device_that_gave_up_on_a_suspended_controller_says_so(monkeypatch):
    monkeypatch.setattr(LocalTarget, "supervisor_patience", 1)
    monkeypatch.setattr(connection.Connection, "beat", lambda self: None)
    with connection.connect(LocalTarget()) as link:
        link.execute(["true"], 30)
        time.sleep(3)
        with pytest.raises(edgegauge.EdgegaugeError, match="was suspended for over 1 s"):
            link.execute(["true"], 30)
