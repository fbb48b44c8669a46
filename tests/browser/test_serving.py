"""Who can reach the page, and what it may fetch and send."""

import json
import os
import re
import shlex
import ssl
import subprocess
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from rigs.link import waiting
from rigs.rig import wait_for, write_script
from support import COMMAND, need_browser, need_program, quick
from tracing import traced

import edgegauge
from edgegauge.targets.browser import address, messages
from edgegauge.targets.browser.launch import CHROMIUM_FLAGS
from edgegauge.targets.browser.machine import describe_machine

SAID = {"user_agent": "", "model": None, "cores": 2, "adapter": None}
SAID |= {"timer_step_ns": 5000, "has_threads": True}
HELLO = {"page": "1", "browser": SAID, "last_turn": None, "hidden": False}
RUNTIME = "packages/onnxruntime-web/dist/ort.wasm.min.mjs"


def client():
    return httpx.Client(trust_env=False, timeout=60)


def chromium(folder):
    # The test's own addresses must resolve.
    flags = [flag for flag in CHROMIUM_FLAGS if "resolver" not in flag]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 10.77.0.1"]
    return [need_program("chromium"), *flags, "--no-sandbox", f"--user-data-dir={folder}/profile"]


def test_only_the_first_browser_with_the_secret_gets_only_the_jobs_files(net, tmp_path):
    with waiting(tmp_path, "run", net) as job, client() as first, client() as second:
        (relay,) = psutil.Process(job.process.pid).children()
        listening = [each.laddr.ip for each in relay.net_connections() if each.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        origin = f"http://{urlsplit(job.link).netloc}/"
        for path in ("", "page.js", RUNTIME, f"{'0' * 32}/", "é/"):
            assert first.get(origin + path).status_code == 403
        assert first.post(f"{origin}hello", content=messages.encode(HELLO)).status_code == 403
        # A preview of the link does not use it up, and gets nothing of the job.
        assert second.get(job.link).status_code == 200
        assert second.get(job.link + RUNTIME).status_code == 404
        for bad in ({"cores": 0}, {"adapter": "\x1b[2J"}, {"model": "m" * 50_000}):
            content = messages.encode(HELLO | {"browser": SAID | bad})
            assert second.post(f"{job.link}hello", content=content).status_code == 400
        assert first.post(f"{job.link}hello", content=messages.encode(HELLO)).status_code == 200
        assert first.get(job.link + RUNTIME).status_code == 200
        assert second.get(job.link).status_code == 403
        assert second.post(f"{job.link}hello", content=messages.encode(HELLO)).status_code == 403
        for path in ("%2e%2e/session.py", "types.d.ts", "packages/contents.json", f"%2f{net}"):
            assert first.get(job.link + path).status_code == 404
        job.process.kill()
        assert wait_for(lambda: not relay.is_running() or relay.status() == "zombie")


def stored(**changes):
    return messages.Stored(
        **{"sample": 0, "name": "y", "dtype": "float32", "shape": [2], "offset": 0, "bytes": 8}
        | changes
    )


@pytest.mark.parametrize(
    "tensors",
    [[], [stored(name="z")], [stored(), stored()], [stored(shape=[3])], [stored(offset=4)],
     [stored(bytes=7)], [stored(sample=1)], [stored(dtype="string", shape=[1 << 40])]],
)  # fmt: skip
def test_outputs_that_do_not_add_up_are_refused(tensors):
    body = memoryview(bytes(8))
    assert messages.outputs_of(messages.Reply(tensors=[stored()]), body, ["y"], 1)[0]["y"].size == 2
    with pytest.raises(messages.BadMessageError):
        messages.outputs_of(messages.Reply(tensors=tensors), body, ["y"], 1)


@pytest.mark.parametrize(
    ("agent", "device"),
    [
        ("Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like "
         "Gecko) Version/26.0 Mobile/15E148 Safari/604.1", "Safari 26 on iPhone"),
        ("Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) "
         "Chrome/140.0.0.0 Mobile Safari/537.36 EdgA/140.0.0.0", "Edge 140 on Android"),
        ("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/60.5 "
         "Safari/605.1.15", "WebKit on Linux"),
        ("", "A browser"),
    ],
)  # fmt: skip
def test_the_browser_is_named_from_its_user_agent(agent, device):
    assert describe_machine(messages.Description(**SAID | {"user_agent": agent})).device == device


def test_the_users_own_certificate_is_served(net, tmp_path, monkeypatch):
    (pem := tmp_path / "own.pem").write_bytes(address._self_signed("localhost")[0])
    monkeypatch.setenv("EDGEGAUGE_BROWSER_CERT", os.fspath(pem))
    with waiting(tmp_path, "run", net, target="browser:localhost") as job:
        trusted = ssl.create_default_context(cafile=pem)
        trusted.verify_flags &= ~ssl.VERIFY_X509_STRICT
        assert httpx.get(job.link, verify=trusted, trust_env=False).status_code == 200


def test_a_browser_in_another_network_namespace_measures_over_https(net, tmp_path):
    need_browser(), need_program("ip")
    measure = [*COMMAND, "run", net, "-r", "litert", "--threads=2", "--runs=2", "--target=browser"]
    script = f"""
        unshare --net sleep 600 & device=$!
        until [ "$(cat /proc/$device/comm)" = sleep ]; do sleep .1; done
        there="nsenter --net=/proc/$device/ns/net"
        ip link add host type veth peer name device netns $device
        ip address add 10.77.0.1/24 dev host; ip link set host up
        ip route add default via 10.77.0.2
        $there sh -c 'ip address add 10.77.0.2/24 dev device; ip link set device up'
        {shlex.join(map(str, measure))} --json record.json 2>said & job=$!
        until link=$(grep -o 'https://[^ ]*' said); do kill -0 $job; sleep .2; done
        $there {shlex.join(chromium(tmp_path))} --ignore-certificate-errors "$link" 2>/dev/null &
        wait $job"""
    isolate = [need_program("unshare"), "--user", "--map-root-user", "--net"]
    isolate += ["--pid", "--fork", "--mount-proc", "--kill-child"]
    subprocess.run([*isolate, "sh", "-ec", script], cwd=tmp_path, check=True, timeout=300)
    said, (row,) = (
        (tmp_path / "said").read_text(),
        json.loads((tmp_path / "record.json").read_text())["rows"],
    )
    assert "https://10.77.0.1:" in said and "█" in said and "SHA-256" in said
    assert (row["status"], row["applied"]["threads"]) == ("ok", 2)
    secret = re.search(r"/(\w{32})/", said)[1]
    assert secret not in (tmp_path / "record.json").read_text()


def test_adb_forwards_the_port_and_opens_the_link(net, tmp_path, monkeypatch):
    need_browser()
    write_script(
        tmp_path / "adb",
        f"""echo "$@" >>{tmp_path}/calls
        case $3 in shell) {shlex.join(chromium(tmp_path))} "${{4##* }}" >/dev/null 2>&1 &
        echo $! >{tmp_path}/pid;; esac""",
    )
    monkeypatch.setenv("PATH", os.fspath(tmp_path), prepend=os.pathsep)
    try:
        record = quick(net, "litert", target="browser:adb:R58")
    finally:
        psutil.Process(int((tmp_path / "pid").read_text())).terminate()
    forward, start, remove = (tmp_path / "calls").read_text().splitlines()
    port = forward.rpartition(":")[2]
    assert (forward, remove) == (
        f"-s R58 reverse tcp:{port} tcp:{port}",
        f"-s R58 reverse --remove tcp:{port}",
    )
    assert f"android.intent.action.VIEW -d http://127.0.0.1:{port}/" in start
    assert record.succeeded and record.rows[0].target == "browser:adb:R58"


@pytest.mark.parametrize("kind", ["chromium", "firefox"])
def test_nothing_is_sent_beyond_loopback(kind, net, tmp_path):
    measure = [*COMMAND, "run", net, "--runs=1", "--target", need_browser(kind), "--json", "-"]
    with_loopback = ["sh", "-c", f'{need_program("ip")} link set lo up; exec "$@"', "sh"]
    output, attempts, _ = traced(
        [*with_loopback, *measure], tmp_path, os.environ["EDGEGAUGE_CACHE_DIR"]
    )
    assert [row["status"] for row in json.loads(output)["rows"]] == ["ok", "ok"]
    # Chromium asks the kernel for a route, with a UDP socket on which it sends nothing.
    allowed = re.compile(r'"127.0.0.1"|AF_NETLINK|connect.*"2001:4860:4860::8888"')
    assert [each for each in attempts if not allowed.search(each)] == []


def test_a_browser_that_does_not_start_is_an_error(net, tmp_path, monkeypatch):
    write_script(tmp_path / "broken", "echo no display >&2")
    monkeypatch.setenv("EDGEGAUGE_BROWSER", os.fspath(tmp_path / "broken"))
    with pytest.raises(edgegauge.TargetError, match="ended before it opened the page: no display"):
        quick(net, target=need_browser())
