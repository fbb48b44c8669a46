"""A lab behind nginx with the manual's settings, and its agent in another network namespace."""

import json
import os
import re
import shlex
import socket
import subprocess

import pytest
from rigs.lab import RULES, RunningLab
from rigs.rig import wait_for
from support import ROOT, cli, measured, need_program, need_test_tool, repeat_of

import edgegauge
from edgegauge.lab import challenges

pytestmark = pytest.mark.xdist_group("postgres")
CERTIFICATE = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=lab -keyout lab.key -out lab.crt"


def start_proxy(folder, lab_port):
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([need_program("openssl"), *CERTIFICATE.split(), *names], cwd=folder, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = re.search("```nginx\n(.*?)```", (ROOT / "docs/lab-deployment.md").read_text(), re.S)[1]
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/edgegauge": folder,
        ":8470": f":{lab_port}",
    }.items():
        assert old in server
        server = server.replace(old, str(new))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    main = "daemon off; master_process off; pid pid; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths} {server} }}")
    program = need_test_tool("nginx") / "usr/sbin/nginx"
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    assert wait_for((folder / "pid").exists)
    return process, f"https://127.0.0.1:{port}"


@pytest.fixture
def lab(tmp_path, postgres_url, monkeypatch):
    running = RunningLab(tmp_path, postgres_url)
    proxy = None
    try:
        running.serve()
        proxy, running.public_url = start_proxy(tmp_path, running.port)
        # With no network at all. It reaches the database by its socket's file.
        # Root needs no user namespace, and in one could not enter the database's folder.
        as_user = ["--user", "--map-current-user"] if os.geteuid() else []
        agent = running.agent("far=local", within=[need_program("unshare"), *as_user, "--net"])
        assert os.readlink(f"/proc/{agent.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        monkeypatch.setenv("EDGEGAUGE_LAB_TOKEN", running.token("member", "member"))
        yield running
    finally:
        if proxy:
            proxy.kill(), proxy.wait()
        running.stop()


def test_jobs_run_and_repeat_through_the_proxy(lab, browser, net, pictures, tmp_path, monkeypatch):
    with pytest.raises(edgegauge.TargetError, match="CERTIFICATE_VERIFY_FAILED"):
        edgegauge.Lab(lab.public_url).jobs()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "lab.crt"))
    client = edgegauge.Lab(lab.public_url)
    (tmp_path / "cup.toml").write_text(RULES)
    challenges.add_challenge(
        lab.database, "cup", tmp_path / "cup.toml", "far", 3, data=pictures.folder
    )

    def assert_repeats(record, words):
        assert lab.public_url in words
        again = cli(*words[1:], "--json", "-", cwd=net.parent)
        assert again.returncode == 0, again.stderr
        assert measured(json.loads(again.stdout)) == measured(json.loads(edgegauge.to_json(record)))

    records = [
        client.evaluate(net, data=pictures.folder / "labels.csv", limit=6, time=0.01),
        client.tune(net, "litert:builtin", threads=1, time=0.5, objective="cold"),
        client.wait(client.submit(net, challenge="cup")["id"]),
        client.run(net, "litert", runs=3, shapes={"picture": [1, 24, 24, 3]}),
    ]
    for record in records:
        assert_repeats(record, repeat_of(record))
        assert not re.search(r"/jobs/|model0|entry/|/cache", edgegauge.render(record, "markdown"))

    page = browser.new_page(ignore_https_errors=True)
    page.goto(f"{lab.public_url}/jobs/{(job := client.jobs()[0]['id'])}")
    page.get_by_label("Token").fill(os.environ["EDGEGAUGE_LAB_TOKEN"])
    page.get_by_role("button", name="Sign in").click()
    assert_repeats(records[-1], shlex.split(page.inner_text("pre")))
    assert page.context.cookies()[0]["secure"]
    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        page.get_by_role("button", name="Delete").click()
    assert page.url == f"{lab.public_url}/" and job not in {each["id"] for each in client.jobs()}
    assert cli("lab", "delete", client.jobs()[0]["id"], "--lab", lab.public_url).returncode == 0
