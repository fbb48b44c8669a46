"""What the lab's routes refuse. The server is real, and no device takes the jobs."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import models
import pytest
from bs4 import BeautifulSoup
from rigs.lab import RULES, RunningLab
from support import FIXTURES, cli

import edgegauge
from edgegauge.lab import challenges, queue
from edgegauge.lab.device_config import DeviceConfig, register
from edgegauge.lab.web import api, pages, submit_form

pytestmark = pytest.mark.xdist_group("lab access")
HOSTILE = "<img src=x onerror=alert(1)>[red]=a|b'\"%_"
ZOO = "zoo:mobilenet_v1_0.25_96"
ROUTES = [
    (method, route.path)
    for route in (*api.router.routes, *pages.router.routes, *submit_form.router.routes)
    for method in route.methods
    if route.path not in ("/login", "/logout")
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("lab")
    running = RunningLab(folder, str(folder / "lab.sqlite"))
    running.serve("--max-upload", "1M", "--max-stored", "2M")
    (folder / "cup.toml").write_text(RULES)
    for name in ("cup", HOSTILE):
        challenges.add_challenge(
            running.database, name, folder / "cup.toml", HOSTILE, 3, data=pictures.folder
        )
    names = dict.fromkeys(("name", "device_class", "description"), HOSTILE)
    register(running.database, DeviceConfig(database="", target="local", **names), None)
    yield running
    running.stop()


def caller(lab, token):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=lab.url, headers=headers, trust_env=False, timeout=120)


@pytest.fixture
def member(lab, request):
    return caller(lab, lab.token(request.node.name[-80:], "member"))


def request_job(member, files=None, **arguments):
    body = {"kind": "run", "arguments": {"models": [ZOO], **arguments}, "files": files or {}}
    return member.post("/api/jobs", json=body)


def test_every_route_refuses_a_missing_unknown_or_revoked_token(lab):
    token = cli("lab", "token", "add", "gone", "--database", lab.address).stdout.strip()
    assert caller(lab, token).get("/api/jobs").status_code == 200
    assert cli("lab", "token", "revoke", "gone", "--database", lab.address).returncode == 0
    assert not any(token.encode() in path.read_bytes() for path in lab.folder.iterdir())
    for client in (caller(lab, each) for each in (None, "eg_guess", token)):
        for method, path in ROUTES:
            reply = client.request(method, path.format(job="0", name="cup"))
            assert reply.status_code == 401, (method, path)
    assert caller(lab, None).post("/login", data={"token": token}).status_code == 401
    described = caller(lab, None).get("/openapi.json").json()["paths"]
    assert {*described} == {path for _, path in ROUTES if path.startswith("/api/")}


def test_jobs_and_files_are_their_owners(lab, member):
    digest = member.post("/api/files", content=b"secret").json()["sha256"]
    assert digest == hashlib.sha256(b"secret").hexdigest()
    job = request_job(member, {"m": digest}, models=["m"]).json()["id"]
    other = caller(lab, lab.token("other", "member"))
    for method, path in (route for route in ROUTES if "{job}" in route[1]):
        reply = other.request(method, path.format(job=job), json={"reason": "none"})
        assert reply.status_code == (403 if path.endswith("disqualify") else 404), path
    assert other.get("/api/jobs").json() == [] and job not in other.get("/").text
    assert other.post("/api/missing-files", json=[digest]).json() == [digest]
    assert "not uploaded" in request_job(other, {"m": digest}, models=["m"]).text
    assert lab.client("admin", "admin").status(job)["state"] == "queued"
    assert request_job(caller(lab, lab.token("entrant"))).status_code == 403
    foreign = member.post(f"/jobs/{job}/cancel", headers={"origin": "http://127.0.0.1:1"})
    assert foreign.status_code == 403
    assert member.post(f"/api/jobs/{job}/cancel").json()["state"] == "cancelled"


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            {"runtimes": [f"litert,{key}=/bin/true"]}
            for key in ("program", "python", "library", "delegate")
        ),
        {"runtimes": ["litert,threads=1, Python=/bin/true"]},
        {"runtimes": ["armnn:GpuAcc,tuning_file=x"]},
        *({"models": [name]} for name in ("/tmp/m", "../m", "m", "hf://a/b/m.onnx", "m.yaml")),
        {"reference": "/tmp/m"},
        {"inputs": [["", "elsewhere"]]},
        {"target": "ssh:board"},
        {"export": "out"},
    ],
    ids=str,
)
def test_a_job_can_name_no_program_or_path(arguments, member):
    digest = member.post("/api/files", content=b"").json()["sha256"]
    assert request_job(member, {"m.yaml": digest}).status_code == 201
    assert request_job(member, {"m.yaml": digest}, **arguments).status_code == 422


def test_a_files_name_stays_in_the_jobs_folder(member):
    digest = member.post("/api/files", content=b"").json()["sha256"]
    for name in ("../x", "/x", "a/../../x", "a//b", "a\0", "x" * 300):
        assert request_job(member, {name: digest}).status_code == 422


def test_uploads_have_limits(member):
    def send(content):
        return member.post("/api/files", content=content)

    assert "limit of 1" in send(bytes(2**20 + 1)).text
    assert send(iter([bytes(2**19)] * 3)).status_code == 413, "also with no length announced"
    sent = [send(letter * 2**20).status_code for letter in (b"a", b"a", b"b", b"c")]
    assert sent == [201, 201, 201, 413]


def test_an_invalid_model_costs_no_quota_and_fifty_at_once_admit_three(lab, net, tmp_path):
    entrant = lab.client("eager")
    with pytest.raises(edgegauge.InputError, match=re.escape("expected [1,10], found [1,16]")):
        entrant.submit(models.chain_tflite(tmp_path / "m.tflite", "ADD"), challenge="cup")

    def attempt(_):
        try:
            return entrant.submit(net, challenge="cup")["state"]
        except edgegauge.InputError as error:
            return error.status

    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(attempt, range(50)))
    assert (replies.count("queued"), replies.count(429), len(entrant.jobs())) == (3, 47, 3)


def test_hostile_names_stay_text(lab, net, tmp_path):
    token = lab.token(HOSTILE, "admin")
    client, visitor = edgegauge.Lab(lab.url, token), caller(lab, token)
    (tmp_path / HOSTILE).write_bytes(net.read_bytes())
    job = client.submit(tmp_path / HOSTILE, challenge=HOSTILE)["id"]
    record = edgegauge.load_record(FIXTURES / "released/format1/score.json")
    queue.finish(lab.database, job, 1, record, HOSTILE)
    assert client.leaderboard(HOSTILE)[0]["owner"] == HOSTILE
    link = re.search('href="(/challenges/%3C[^"]*)"', visitor.get("/challenges").text)[1]
    for path in ("/", "/submit", "/devices", "/challenges", link, f"{link}x"):
        page = BeautifulSoup(visitor.get(path).text, "html.parser")
        assert not page.img and HOSTILE in page.text, path
    shown = cli("lab", "status", "--lab", lab.url, EDGEGAUGE_LAB_TOKEN=token).stdout
    assert shown.count(HOSTILE) >= 5
