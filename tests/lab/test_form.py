"""The lab's form and its administration, in a real browser, on a phone's screen and a laptop's."""

import io
import json
import shutil
import zipfile

import httpx
import models
import numpy as np
import pytest
from playwright.sync_api import expect
from rigs.lab import RULES
from rigs.lab_pages import CLASS, PATIENTLY, User, scored
from support import cut_off

import edgegauge
from edgegauge.lab import accounts, challenges, files, tables
from edgegauge.lab.challenge_rules import describe_rules

pytestmark = pytest.mark.xdist_group("lab pages")


@pytest.fixture(params=[390, 1280])
def user(paged_lab, browser, request):
    made = User(paged_lab, browser, request.node.name[-41:])
    made.page.set_viewport_size({"width": request.param, "height": 800})
    yield made
    made.page.close()


def form(user, **chosen):
    page = user.open("/submit")
    page.get_by_label("What for").select_option(f"run:{CLASS}")
    for name, paths in chosen.items():
        page.locator(f"[name={name}]").set_input_files(paths)
    return page


def refusal(page):
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#problem")).to_be_visible(**PATIENTLY)
    assert cut_off(page) == []
    return page.inner_text("#problem")


def accepted(user):
    user.page.get_by_role("button", name="Submit").click()
    user.page.wait_for_url(f"{user.lab.url}/")
    job = user.lab.database.row(tables.jobs.select().filter_by(owner=user.name))
    return json.loads(job.arguments), [*json.loads(job.files)]


def stored(user):
    return user.lab.database.row(tables.users.select().filter_by(name=user.name)).stored_bytes


def test_an_input_is_used_or_refused_and_the_form_stays_filled(user, net, tmp_path):
    np.save(sample := tmp_path / "x.npy", np.zeros((1, models.SIDE, models.SIDE, 3), "f"))
    (tensor := tmp_path / "input_0.pb").write_bytes(b"\x08\x01")
    page = form(user, files=[net, sample, tensor])
    page.locator("[name=runtimes]").fill("litert, threads=2, onnxruntime")
    assert "would not use input_0.pb and x.npy" in refusal(page) and stored(user) == 0
    assert page.locator("[name=files]").evaluate("(input) => input.files.length") == 3
    page.locator("[name=files]").set_input_files(net)
    page.locator("[name=inputs]").set_input_files(sample)
    arguments, _ = accepted(user)
    assert arguments["inputs"] == [["", "inputs/x.npy"]]
    assert arguments["runtimes"] == ["litert,threads=2", "onnxruntime"]


def test_weights_in_a_subfolder_come_as_a_folder_or_an_archive(user, tmp_path):
    (folder := tmp_path / "net").joinpath("weights").mkdir(parents=True)
    model = models.classifier_onnx(
        folder / "net.onnx", save_as_external_data=True, location="weights/all.data"
    )
    assert "all.data" in refusal(form(user, files=model))
    (folder / ".DS_Store").write_text("litter")
    if user.page.viewport_size["width"] < 1000:
        form(user, files=shutil.make_archive(tmp_path / "net", "zip", tmp_path, "net"))
    else:
        form(user, folder=folder)
    arguments, names = accepted(user)
    assert arguments["models"] == ["model/net/net.onnx"]
    assert sorted(names) == ["model/net/net.onnx", "model/net/weights/all.data"]


def test_plain_mistakes_never_reach_the_queue(user, tmp_path):
    (text := tmp_path / "notes.onnx").write_text("no model at all")
    assert "notes.onnx" in refusal(form(user, files=text))
    graph = "(float[length,4] x) => (float[length,4] y) { y = Relu(x) }"
    page = form(user, files=models.write_onnx(tmp_path / "open.onnx", graph, {}))
    page.get_by_label("Dimensions").fill("lenght=4")
    assert "lenght" in refusal(page) and not user.client.jobs()
    page.get_by_label("Dimensions").fill("length=4, 32")
    assert accepted(user)[0]["dims"] == {"length": [4, 32]}


def test_a_cut_upload_says_so_and_can_be_sent_again(user, net):
    page = form(user, files=net)
    page.route("**/submit", lambda route: route.abort("connectionreset"), times=1)
    assert "it cost nothing" in refusal(page)
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("status")).to_be_visible()
    page.wait_for_url(f"{user.lab.url}/")
    assert len(user.client.jobs()) == 1


@pytest.mark.parametrize(
    ("name", "words"), [("../net.tflite", "outside its folder"), ("/net.tflite", "outside")]
)
def test_an_archive_stays_in_its_folder(name, words, paged_lab):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "x")
    for sent, said in ((content.getvalue(), words), (b"PK cut", "is damaged")):
        reply = httpx.post(
            f"{paged_lab.url}/submit",
            data={"purpose": f"run:{CLASS}"},
            files={"files": ("a.zip", sent)},
            headers={"authorization": f"Bearer {paged_lab.token('packer', 'member')}"},
            trust_env=False,
        )
        assert reply.status_code == 422 and said in reply.text


def test_uploads_that_no_job_uses_can_be_freed(user):
    files.store(user.lab.database, io.BytesIO(b"x" * 5000), user.name, 10**6)
    with (page := user.open()).expect_navigation():
        page.get_by_role("button", name="no job uses").click()
    assert stored(user) == 0


def test_search_finds_states_and_accents_and_sorting_covers_every_page(user):
    done = user.add("Été.onnx")
    user.finish(done, scored())
    for number in range(55):
        user.add(f"m{number:02}.onnx")
    for search in ("done", "e\u0301té"):
        assert user.open(f"/?search={search}").locator("tbody b").all_inner_texts() == ["Été.onnx"]
    with (page := user.open("/?state=queued")).expect_navigation():
        page.get_by_role("button", name="model").click()
    assert page.locator("tbody b").first.inner_text() == "m00.onnx"
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("tbody b")).to_have_text([f"m{n}.onnx" for n in range(50, 55)])


def test_an_administrator_disqualifies_closes_and_removes(user, browser, pictures):
    lab, cup = user.lab, f"cup {user.page.viewport_size['width']}"
    challenges.add_challenge(
        lab.database, cup, lab.folder / "cup.toml", CLASS, 9, data=pictures.folder
    )
    second, best = user.add(challenge=cup), user.add(challenge=cup)
    for job, value in ((second, 0.25), (best, 0.5)):
        record = scored()
        record.rows[0].score.value = value
        user.finish(job, record)
    assert f"under {cup}" in user.open(f"/jobs/{best}").inner_text("h1")
    assert not user.open().locator(f"#job-{best}").get_by_role("button", name="Delete").count()
    assert not user.open(f"/challenges/{cup}").get_by_role("button", name="Disqualify").count()
    headers = {"authorization": f"Bearer {user.token}"}
    assert (
        httpx.delete(
            f"{lab.url}/api/challenges/{cup}", headers=headers, trust_env=False
        ).status_code
        == 403
    )

    admin = User(lab, browser, "the organiser", "admin")
    admin.page.set_viewport_size(user.page.viewport_size)
    (page := admin.open(f"/challenges/{cup}")).on(
        "dialog", lambda d: d.accept("trained on the test set")
    )
    assert cut_off(page) == []
    for button in ("Disqualify", "Close this challenge"):
        with page.expect_navigation():
            page.get_by_role("button", name=button).click()
    assert [place["job"] for place in user.client.leaderboard(cup)] == [second]
    assert "trained on the test set" in user.open().inner_text(f"#job-{best}")
    with pytest.raises(edgegauge.InputError, match="is closed"):
        user.add(challenge=cup)

    accounts.revoke(lab.database, user.name, "left the contest")
    assert admin.client.leaderboard(cup) == []
    assert "left the contest" in user.open().inner_text("[role=alert]")
    with page.expect_navigation():
        page.get_by_role("button", name="Remove it").click()
    assert cup not in page.inner_text("main")
    assert not lab.database.rows(tables.jobs.select().filter_by(challenge=cup))
    page.close()


def test_the_frontier_is_printed_as_it_is_scored(paged_lab, pictures, tmp_path):
    rules = f'metric = "frontier"\n{RULES}[frontier]\nk = 9.0\na0 = 35.0\nslowest_ms = 10\n'
    (tmp_path / "f.toml").write_text(rules)
    challenges.add_challenge(
        paged_lab.database, "f", tmp_path / "f.toml", CLASS, 1, data=pictures.folder
    )
    said = describe_rules(paged_lab.database, "f")
    assert said["score"].endswith("less (9 * ln(mean ms) + 35).")
    assert said["example"] == "70% at 10 ms scores 70 - (9 * ln(10) + 35) = 14.28"
