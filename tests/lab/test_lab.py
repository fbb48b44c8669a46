"""Whole labs: a server, agents and devices as separate processes."""

import json
import re

import models
import pytest
import sqlalchemy as sa
from rigs.lab import RULES, RunningLab, postgres
from rigs.rig import wait_for
from support import cli, quick

import edgegauge
from edgegauge.lab import tables

PATIENTLY = 180


def started(folder, address):
    lab = RunningLab(folder, address)
    yield lab
    lab.stop()


@pytest.fixture
def alone(tmp_path):
    yield from started(tmp_path, str(tmp_path / "lab.sqlite"))


@pytest.fixture
def shared(tmp_path, postgres_url, phone):
    yield from started(tmp_path, postgres_url)


def running_on(client, job):
    found = wait_for(lambda: (now := client.status(job))["state"] != "queued" and now, PATIENTLY)
    assert found["state"] == "running", found
    return found["device"]


def test_one_command_is_a_lab_that_gives_the_records_of_a_local_run(alone, net, pictures):
    token = re.search("EDGEGAUGE_LAB_TOKEN=(.*)", alone.serve("--target", "local"))[1]
    client = edgegauge.Lab(alone.url, token)

    def ask(*arguments):
        done = cli(*arguments, "--lab", alone.url, "--json", "-", EDGEGAUGE_LAB_TOKEN=token)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    picture = pictures.folder / pictures.files[0]
    there = ask("run", net, "-r", "litert", "-r", "onnxruntime", "--runs", 1, "--input", picture)
    here = json.loads(edgegauge.to_json(quick(net, ["litert", "onnxruntime"], inputs=picture)))
    for record in (here, there):
        del record["models"][0]["seconds"], record["models"][0]["states"]
        # What an export needs names the files of the machine that measured.
        del record["models"][0]["warnings"], record["models"][0]["usage"]
    assert there["models"] == here["models"] and there["machines"] == here["machines"]
    for key in ("id", "status", "check", "applied", "route", "version"):
        assert [row[key] for row in there["rows"]] == [row[key] for row in here["rows"]]
    (row,) = ask("eval", net, "--data", pictures.folder / "labels.csv", "--time", 0.1)["rows"]
    assert row["accuracy"]["top1"] == 0.8
    assert ask("tune", net, "-r", "litert:builtin", "--threads", 1, "--time", 1)["kind"] == "tune"

    with pytest.raises(edgegauge.EdgegaugeError, match=r"failed: .*nowhere"):
        client.run(net, "litert", shapes={"nowhere": [1]})
    assert client.jobs()[0]["tries"] == 1, "its own fault is not tried again"

    long, next_one = (client.submit(net)["id"] for _ in range(2))
    running_on(client, long)
    assert client.status(next_one)["place"] == 1
    assert cli("lab", "cancel", long, "--lab", alone.url, EDGEGAUGE_LAB_TOKEN=token).returncode == 0
    assert running_on(client, next_one) and client.status(long)["state"] == "cancelled"


@pytest.mark.xdist_group("postgres")
def test_a_challenge_through_the_browser_and_the_command(
    shared, phone, browser, net, pictures, tmp_path
):
    shared.serve()
    shared.agent("local"), shared.agent(f"phone={phone.target}")
    (tmp_path / "cup.toml").write_text(RULES)
    terms = ["--rules", tmp_path / "cup.toml", "--data", pictures.folder, "--device-class", "phone"]
    assert (
        cli("lab", "challenge", "add", "cup", *terms, "--database", shared.address).returncode == 0
    )

    page, complaints = browser.new_page(), []
    page.set_default_timeout(PATIENTLY * 1000)
    page.goto(shared.url)
    for event in ("console", "pageerror"):
        page.on(event, lambda found: complaints.append(found))
    page.get_by_label("Token").fill(shared.token("by browser"))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name="Submit", exact=True).click()
    page.locator("[name=files]").set_input_files(net)
    page.get_by_role("button", name="Submit").click()
    page.get_by_role("link", name="Report").click()  # It appears without a reload.
    assert "80" in page.locator("h1").inner_text()

    other, token = (
        models.classifier_tflite(tmp_path / "other.tflite", seed=1),
        shared.token("by command"),
    )
    entry = ["lab", "submit", other, "--challenge", "cup", "--lab", shared.url, "--json", "-"]
    text = cli(*entry, EDGEGAUGE_LAB_TOKEN=token).stdout
    (row,) = json.loads(text)["rows"]
    assert row["target"] == phone.target and row["score"]["value"] < 0.8
    assert "pic " not in text and str(pictures.folder) not in text
    assert not any(row["accuracy"].get(key) for key in ("classes", "mistakes", "outcomes"))

    page.goto(f"{shared.url}/challenges/cup")
    assert page.locator("tbody td:nth-child(2)").all_inner_texts() == ["by browser", "by command"]
    assert page.get_by_role("link", name="Report").count() == 1
    assert page.locator("figure svg").count() and not complaints
    shown = cli("lab", "leaderboard", "cup", EDGEGAUGE_LAB=shared.url, EDGEGAUGE_LAB_TOKEN=token)
    assert re.search(r"1 +by browser +80.00%", shown.stdout)
    page.get_by_role("link", name="Devices").click()
    assert page.locator("td.ready").count() == 2


@pytest.mark.xdist_group("postgres")
def test_no_job_is_lost_or_doubled_when_agent_device_server_and_database_die(shared, phone, net):
    shared.serve("--patience", 5)
    doomed, client = shared.agent("any=local"), shared.client("member", "member")

    def queued(seconds):
        return client.submit(net, runtimes="litert", time=seconds)["id"]

    jobs = [queued(3)]
    assert running_on(client, jobs[0]).endswith("/local")
    doomed.kill()
    shared.agent(f"any={phone.target}")
    assert client.wait(jobs[0]).rows[0].target == phone.target

    jobs += [queued(3), queued(0.1)]
    running_on(client, jobs[1])
    shared.server.kill(), postgres("crash"), postgres("start")
    shared.serve("--patience", 5)
    assert all(client.wait(job).succeeded for job in jobs)
    assert [client.status(job)["tries"] for job in jobs] == [2, 1, 1]

    jobs.append(queued(3))
    assert wait_for(lambda: phone.processes("worker"), PATIENTLY)
    phone.cut_connection()
    shared.agent("any=local")
    assert client.wait(jobs[-1]).rows[0].target == "local"
    assert [each["state"] for each in client.devices()] == ["out", "ready"]
    stored = shared.database.rows(sa.select(tables.results.c.job))
    assert sorted(row.job for row in stored) == sorted(jobs)
