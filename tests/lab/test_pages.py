"""The lab's pages in a real browser. The server is real, and the tests play the devices."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from generated_records import planted, record_of
from playwright.sync_api import expect
from rigs.lab_pages import CLASS, LONG, PATIENTLY, User, scored
from support import SCREENS, cut_off

from edgegauge.lab import queue, tables

pytestmark = pytest.mark.xdist_group("lab pages")


@pytest.fixture
def lab(paged_lab):
    return paged_lab


@pytest.fixture
def user(lab, browser, request):
    made = User(lab, browser, request.node.name[-41:])
    yield made
    made.page.close()


@pytest.mark.parametrize(("width", "media"), SCREENS)
def test_no_column_or_action_is_cut_off(width, media, user):
    done, waiting = user.add(), user.add()
    user.finish(done, record_of([planted({"litert": 1, "mnn": "wrong"}, LONG)]))
    user.finish(user.add(challenge="cup"), scored())
    user.page.set_viewport_size({"width": width, "height": 800})
    user.page.emulate_media(media=media)
    for path in (
        "/",
        "/submit",
        "/devices",
        "/challenges",
        "/challenges/cup",
        f"/jobs/{done}",
        f"/jobs/{waiting}",
        "/jobs/none",
    ):
        page = user.open(path)
        assert cut_off(page) == [], path
        assert page.locator(".top nav a").count() == 4, "every page has the menu"


def test_focus_scroll_and_sort_survive_an_update(user):
    jobs = [user.add(f"m{n:02}.onnx") for n in range(30)]
    page = user.open()
    with page.expect_navigation():
        page.get_by_role("button", name="model").click()
    page.mouse.move(0, 0)
    cancel = page.locator(f"#job-{jobs[20]}").get_by_role("button", name="Cancel")
    cancel.focus()
    place = cancel.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    user.finish(jobs[3], record_of([planted({"litert": "failed"})]))
    user.add("m10b.onnx")
    expect(page.locator("tbody tr")).to_have_count(31, **PATIENTLY)
    expect(page.locator(f"#job-{jobs[3]} .no-result")).to_have_text("no result")
    titles = page.locator("tbody b").all_inner_texts()
    assert titles == sorted(titles)
    expect(cancel).to_be_focused()
    assert cancel.bounding_box()["y"] == pytest.approx(place, abs=2)


def test_cancel_asks_first_and_hits_the_job_under_the_pointer(user):
    older, meant = user.add("older.onnx"), user.add("meant.onnx", "cup")
    page, questions = user.open(), []
    box = page.locator(f"#job-{meant}").get_by_role("button", name="Cancel").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    user.add("newer.onnx")
    queue.claim(user.lab.database, meant, 1, "device")
    expect(page.locator(f"#job-{meant} .running")).to_be_visible(**PATIENTLY)

    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    page.mouse.down(), page.mouse.up()
    page.wait_for_timeout(100)
    assert user.client.status(meant)["state"] == "running"
    assert meant in questions[0] and "still counts against your quota" in questions[0]
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        page.mouse.down(), page.mouse.up()
    assert [user.client.status(job)["state"] for job in (older, meant)] == ["queued", "cancelled"]


def test_the_page_says_when_the_server_is_gone(user):
    page = user.open()
    user.lab.server.kill(), user.lab.server.wait()
    try:
        expect(page.get_by_text("cannot be reached")).to_be_visible(**PATIENTLY)
    finally:
        user.lab.serve()
    expect(page.get_by_text("cannot be reached")).to_be_hidden(**PATIENTLY)


def test_search_filter_and_paging(user):
    jobs = [user.add(f"m_{n}.onnx") for n in range(50)]
    assert not user.open().get_by_role("link", name="Older jobs").count()
    user.client.cancel(user.add("mX7.onnx"))
    page = user.open()
    page.get_by_role("link", name="Older jobs").click()
    expect(page.locator("tbody b")).to_have_text(["m_0.onnx"])
    for search, state, titles in (
        ("M_7", "", ["m_7.onnx"]),
        (jobs[9], "", ["m_9.onnx"]),
        ("", "cancelled", ["mX7.onnx"]),
        ("%", "", []),
    ):
        page.get_by_label("Search").fill(search)
        page.get_by_label("State").select_option(state)
        with page.expect_navigation():
            page.get_by_role("button", name="Search").click()
        assert page.locator("tbody b").all_inner_texts() == titles


def test_two_presses_of_submit_make_one_job(user, net):
    page = user.open("/challenges/other cup")
    assert "no device of the class absent" in page.inner_text("main")
    assert re.search(
        r"input 0\s+float32 \[1, 8..32, any, 3\].*score\s+Top-1", page.inner_text("#rules"), re.S
    )
    page.get_by_role("link", name="Enter this challenge").click()
    page.locator("[name=files]").set_input_files(net)
    form = {"key": page.locator("[name=key]").input_value(), "purpose": "score:other cup"}
    with page.expect_navigation():
        press = "(button) => { button.click(); button.click(); return button.disabled; }"
        assert page.get_by_role("button", name="Submit").evaluate(press)

    def send_again(_):
        headers, files = (
            {"authorization": f"Bearer {user.token}"},
            {"files": (net.name, net.read_bytes())},
        )
        return httpx.post(
            f"{user.lab.url}/submit",
            data=form,
            files=files,
            headers=headers,
            trust_env=False,
            timeout=120,
        )

    assert [reply.status_code for reply in ThreadPoolExecutor().map(send_again, range(3))] == [
        303
    ] * 3
    (job,) = user.client.jobs()
    assert job["challenge"] == "other cup" and "no device of the class absent" in page.inner_text(
        "tbody"
    )


def test_the_form_drops_no_model_and_keeps_its_choices(user, net, tmp_path):
    both = [net, shutil.copy(net, tmp_path / "second.bin")]
    page = user.open("/submit")
    assert page.get_by_label("What for").input_value() == ""
    page.get_by_label("What for").select_option("score:other cup")
    page.locator("[name=files]").set_input_files(both)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("main [role=alert]")).to_contain_text("are each a model")
    assert page.get_by_label("What for").input_value() == "score:other cup"

    page.get_by_label("What for").select_option(f"run:{CLASS}")
    page.get_by_label("Shapes").fill("picture=1,24,24,3")
    page.locator("[name=files]").set_input_files(both)
    with page.expect_navigation():
        page.get_by_role("button", name="Submit").click()
    stored = user.lab.database.row(tables.jobs.select().filter_by(owner=user.name))
    assert json.loads(stored.arguments) == {
        "models": ["model/net.tflite", "model/second.bin"],
        "shapes": {"picture": [1, 24, 24, 3]},
    }


def test_a_link_survives_signing_in_and_a_waiting_job_becomes_its_report(user):
    job = user.add()
    user.page.context.clear_cookies()
    assert user.open("/login").get_by_label("Token").count()
    page = user.open(f"/jobs/{job}")
    for token in ("a wrong one", user.token):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.get_by_role("button", name="Sign in").click()
    assert f"every device of the class {CLASS} is offline" in page.inner_text("main")
    user.finish(job, record_of([planted({"litert": 1})]))
    expect(page.locator("h1")).to_contain_text("litert runs net.onnx", **PATIENTLY)


@pytest.mark.parametrize(
    "address", ["//example.invalid", "/\\example.invalid", "https://example.invalid", "/\t/x"]
)
def test_signing_in_leads_to_no_other_site(address, lab):
    form = {"token": lab.token("visitor"), "next": address}
    assert httpx.post(f"{lab.url}/login", data=form, trust_env=False).headers["location"] == "/"


def test_the_leaderboard_is_live(user):
    page = user.open("/challenges/cup")
    user.finish(user.add(challenge="cup"), scored())
    expect(page.locator("tr.bold")).to_contain_text(user.name, **PATIENTLY)
