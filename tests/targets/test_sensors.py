"""Topology, thermal and battery parsing on recorded phones, and the rules built on them."""

import subprocess
from fnmatch import fnmatch

import pytest

import edgegauge
from edgegauge.record.schema import Battery, Clock, DeviceState
from edgegauge.record.timing import Timing
from edgegauge.stats.timeline import trace_course
from edgegauge.targets import dumpsys, raspberry_pi
from edgegauge.targets.adb import parse_devices
from edgegauge.targets.readings import BOARD, parse_readings
from edgegauge.targets.sensors import THERMAL, Sensors
from edgegauge.targets.topology import CPUS, read_topology, spell_cores
from edgegauge.timing.thermal import ThermalMonitor


@pytest.mark.parametrize(
    ("phone", "kinds", "big"),
    [
        ("pixel-8", {"0-3": 1704000, "4-7": 2367000, "8": 2914000}, "4-8"),
        ("huawei-mate-20", {"0-3": 1805000, "4-5": 1901000, "6-7": 2600000}, "4-7"),
        ("pixel-2-xl", {"0-3": 1900800, "4-7": 2457600}, "4-7"),
        ("galaxy-s9-global", {"0-3": 1794000, "4-7": 2704000}, "4-7"),
    ],
)
def test_recorded_phones(phone, kinds, big, test_data):
    readings = parse_readings((test_data / f"transcripts/cpufreq/{phone}.txt").read_text())
    topology = read_topology(readings)
    assert {spell_cores(kind.cores): kind.max_khz for kind in topology.kinds} == kinds
    chosen = [spell_cores(topology.select(name, "")) for name in ("little", "big", "prime")]
    assert chosen == ["0-3", big, list(kinds)[-1]]
    assert (topology.select("4-7", ""), topology.select("0x10", "")) == ((4, 5, 6, 7), (4,))
    state = Sensors(readings, topology.kinds, is_android=True).interpret(readings)
    assert all(clock.khz for clock in state.clocks) and not state.throttling


def test_cores_that_a_cpuset_forbids_are_not_chosen():
    speeds = [1_000_000, 1_000_000, 2_000_000, 2_000_000, 3_000_000]
    readings = {f"{CPUS}/cpu{n}/cpufreq/cpuinfo_max_freq": str(k) for n, k in enumerate(speeds)}
    readings |= {f"{CPUS}/online": "0-4", "/proc/self/status": "Cpus_allowed_list:\t0-2"}
    topology = read_topology(readings)
    assert (topology.fastest, topology.select("big", "")) == ([2], (2,))
    with pytest.raises(edgegauge.InputError, match="0-2, and not 4"):
        topology.select("prime", "")


@pytest.mark.parametrize(
    ("name", "celsius", "skin", "status", "sensors"),
    [
        ("pixel-indentation-lost", 32.3, 28.3, 0, 13),
        ("hal2-non-temperature-sensors", 36.2, 33.1, 0, 12),
        ("samsung-aidl", 34.6, 28.2, 0, 5),
        ("throttling-status-2", 48.2, 44.6, 2, 11),
    ],
)
def test_recorded_thermal_dumps(name, celsius, skin, status, sensors, test_data):
    dump = (test_data / f"transcripts/dumpsys-thermalservice/{name}.txt").read_text()
    for text in (dump, dump.replace("\n", "\r\n")):
        state = Sensors({}, [], is_android=True).interpret({"thermalservice": text})
        assert (state.celsius, state.skin_celsius, state.thermal_status) == (celsius, skin, status)
        assert len(state.temperatures) == sensors and bool(state.throttling) == bool(status)


def test_a_phone_without_sensors_gives_no_figures():
    dump = "Thermal Status: 0\nCached temperatures:\nHAL Ready: false\n"
    state = Sensors({}, [], is_android=True).interpret({"thermalservice": dump})
    assert (state.celsius, state.thermal_status, state.battery) == (None, None, None)


def test_battery():
    dump = "  AC powered: false\n  present: true\n  level: 30\n  scale: 200\n  temperature: {}\n"
    assert dumpsys.battery(dump.format(315)) == Battery(percent=15, plugged=False, celsius=31.5)
    assert dumpsys.battery(dump.format(0)).celsius is None


def test_values_that_someone_has_set_are_no_readings():
    dump = "  AC powered: false\n  present: true\n  level: 30\n  scale: 100\n"
    assert dumpsys.battery(dump).percent == 30
    assert dumpsys.battery(f"  (UPDATES STOPPED)\n{dump}") is None
    dump = "IsStatusOverride: {}\nThermal Status: 0\nHAL Ready: true\n"
    assert [dumpsys.thermal_status(dump.format(word)) for word in ("false", "true")] == [0, None]


@pytest.mark.parametrize("label", ["mWakefulness", "getWakefulnessLocked()"])
def test_the_screen_under_either_label(label):
    dump = f"  mDirty=0x0\n  {label}=Dozing\n  mWakefulnessChanging=false\n"
    command = dumpsys.COMMANDS["power"].replace("dumpsys power", "cat")
    line = subprocess.check_output(command, shell=True, input=dump, text=True)
    assert dumpsys.screen(line) == "dozing"


def test_a_jetsons_zones_and_cooling_devices():
    # A fixed value, a GPU that is switched off, and a zone whose reading fails.
    zones = {"CPU-therm": "48500", "PMIC-Die": "100000", "GPU-therm": "-256000", "gpu-thermal": ""}
    labels, readings = {}, {}
    for index, (name, value) in enumerate(zones.items()):
        labels[f"{THERMAL}/thermal_zone{index}/type"] = name
        readings[f"{THERMAL}/thermal_zone{index}/temp"] = value
    for index, name in enumerate(["pwm-fan", "hot-surface-alert", "cpu-balanced"]):
        labels[f"{THERMAL}/cooling_device{index}/type"] = name
        readings[f"{THERMAL}/cooling_device{index}/cur_state"] = "1"
    sensors, limiter = Sensors(labels, [], is_android=False), f"{THERMAL}/cooling_device2/cur_state"
    calm = sensors.interpret(readings | {limiter: "0"})
    assert (calm.celsius, calm.temperatures, calm.throttling) == (48.5, {"CPU-therm": 48.5}, None)
    assert sensors.interpret(readings).throttling == "the cooling device cpu-balanced is on"


def test_a_boards_zones_and_flags():
    labels = {
        f"{THERMAL}/thermal_zone0/type": "cpu-thermal",
        f"{THERMAL}/thermal_zone1/type": "battery",
        f"{THERMAL}/cooling_device0/type": "pwm-fan",
    }
    readings = {f"{THERMAL}/thermal_zone0/temp": "61300", f"{THERMAL}/thermal_zone1/temp": "99000"}
    readings[f"{THERMAL}/cooling_device0/cur_state"] = "3"
    sensors = Sensors(labels, [], is_android=False)
    calm = sensors.interpret(readings)
    assert (calm.celsius, calm.throttling) == (61.3, None)


@pytest.mark.parametrize(
    ("source", "prefix"),
    [
        ("/sys/devices/platform/soc/soc:firmware/get_throttled", ""),
        ("/sys/devices/platform/soc@107c000000/soc@107c000000:firmware/get_throttled", ""),
        ("vcgencmd", "throttled=0x"),
    ],
)
def test_a_raspberry_pis_flags_from_wherever_it_has_them(source, prefix):
    assert source == "vcgencmd" or fnmatch(source, raspberry_pi.FLAG_FILES)
    sensors = Sensors({BOARD: "Raspberry Pi 5", source: f"{prefix}0"}, [], is_android=False)
    assert not sensors.firmware.is_unreadable
    # The high bits tell of the past.
    assert sensors.interpret({source: f"{prefix}50000"}).throttling is None
    assert "temperature limit" in sensors.interpret({source: f"{prefix}e0008"}).throttling


def test_a_raspberry_pi_without_vcgencmd_shows_only_its_voltage():
    labels = {BOARD: "Raspberry Pi 4", "/sys/class/hwmon/hwmon1/name": "rpi_volt"}
    sensors = Sensors(labels | {"vcgencmd": "Can't open device file"}, [], is_android=False)
    alarm = {"/sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1"}
    assert sensors.firmware.is_unreadable and "under-voltage" in sensors.interpret(alarm).throttling


def test_a_limit_that_falls_with_the_screen_is_not_heat():
    def state(screen, khz):
        return DeviceState(
            screen=screen, clocks=[Clock(cores=[4], khz=khz, limit_khz=khz, governor=None)]
        )

    states = iter([state("awake", 2_800_000), state("dozing", 1_500_000), state("dozing", 900_000)])
    monitor = ThermalMonitor(lambda: next(states), lambda seconds: None, Timing())
    assert [bool(monitor.observe().throttling) for _ in range(3)] == [False, False, True]
    assert monitor.screens == ["awake", "dozing"]


def test_states_that_adb_lists(test_data):
    offline = (test_data / "transcripts/adb/local-devices-offline.txt").read_text()
    listed = parse_devices(
        f"* daemon started successfully\n{offline.strip()}\n"
        "A1   unauthorized usb:1-2 transport_id:3\n"
        "B2   no permissions (user not in the plugdev group); see the manual usb:1-3\n"
        "adb-C3 (2)._adb-tls-connect._tcp device product:x model:Pixel_8 device:y\r\n"
    )
    assert [(device.serial, device.state, bool(device.remedy)) for device in listed] == [
        ("127.0.0.1:5555", "offline", True),
        ("A1", "unauthorized", True),
        ("B2", "no permissions", True),
        ("adb-C3 (2)._adb-tls-connect._tcp", "device", False),
    ]
    assert listed[-1].model == "Pixel 8"


def watching(states, **cooling):
    return ThermalMonitor(iter(states).__next__, lambda seconds: None, Timing(**cooling), lambda: 0)


def test_a_clock_limit_counts_as_throttling_only_once_it_has_fallen():
    def limited(khz):
        return DeviceState(clocks=[Clock(cores=[4], khz=khz, limit_khz=khz, governor=None)])

    thermal = watching(map(limited, [2_000_000, 1_500_000, 2_000_000]))
    causes = [thermal.observe().throttling for _ in range(3)]
    assert causes == [None, "core 4 is held to 1500 of 2000 MHz", None]


def test_before_a_sustained_run_it_cools_to_where_it_began():
    thermal = watching(DeviceState(celsius=celsius) for celsius in (35, 70, 50, 37, 36))
    thermal.observe(), thermal.observe()
    assert thermal.cool(print).celsius == 70
    assert thermal.cool(print, fully=True).celsius == 37


def test_after_one_wait_in_vain_it_waits_no_more():
    thermal = watching((DeviceState(celsius=70) for _ in range(99)), cool_to=50, cool_wait=10)
    thermal.observe(), thermal.cool(print), thermal.cool(print)
    assert thermal.cooling_seconds == 10 and "above 50" in thermal.gave_up_on


@pytest.mark.parametrize(
    ("medians", "slowed_from"),
    [
        ([10] * 60 + [14] * 60, 60),
        ([10] * 60 + [14] * 30 + [10] + [14] * 29, 60),
        ([10] * 40 + [14] * 20 + [10] * 60, None),
        ([10] * 118 + [14] * 2, None),
        ([10] * 60 + [10.5] * 60, None),
        ([10], None),
    ],
)
def test_only_a_lasting_slowdown_counts(medians, slowed_from):
    assert trace_course(medians).slowed_from == slowed_from
