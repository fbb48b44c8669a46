"""`report --trend`, and the commit and the label that it goes by."""

import shutil
import subprocess

import numpy as np
import pytest
from generated_records import planted, record_of
from support import SCREENS, cli, cut_off, need_program, quick

import edgegauge
from edgegauge.record.commit import Commit


def history(count=20, step=12, cpu="Some CPU", factor=1.0):
    random, records = np.random.default_rng(0), []
    for number in range(count):
        ms = factor * (12 if number >= step else 10) * np.exp(random.normal(0, 0.01))
        # Measured in the reverse of their order in the repository.
        record = record_of([planted({"litert": ms})], cpu=cpu, created=f"2026-02-{28 - number:02}")
        record.models[0].commit = Commit(f"c{number:02}" + "0" * 37, f"2026-01-{1 + number:02}")
        record.models[0].sha256 = f"{number:064}"
        record.rows[0].file_bytes = 2_000_000 if number >= 5 else 1_000_000
        records.append(record)
    return records


def answer(records):
    return edgegauge.render(records, trend=True).strip().splitlines()[0]


def test_steps_are_named_by_their_commits():
    said = answer(history())
    assert said.startswith("2 steps in 20 records: at c1200000, the latency of net.onnx on litert")
    assert "at c0500000, the size of net.onnx on litert rose 100.0%" in said


def test_commits_of_one_second_are_ordered_by_their_depth():
    records = history()
    for depth, record in enumerate(records, 1):
        record.models[0].commit = Commit(record.models[0].commit.hash, "2026-01-01", depth)
    assert answer(records) == answer(history())


def test_a_plain_report_of_a_history_points_to_the_trend():
    assert "add --trend" in edgegauge.render(history(3), "markdown")


def test_unlike_machines_never_share_a_line():
    records = history(step=99)[:10] + history(step=99, cpu="Other CPU", factor=2)[10:]
    text = edgegauge.render(records, "markdown", trend=True)
    assert "latency of" not in answer(records)
    assert "(Some CPU)" in text and "(Other CPU)" in text


def test_a_step_with_the_same_file_is_laid_to_the_machine():
    records = history()
    records[12].models[0].sha256 = records[11].models[0].sha256
    assert "the machine may have changed" in answer(records)


def test_too_few_records_claim_nothing_and_a_broken_newest_is_said():
    records = history()[6:10]
    records[-1].rows[0].status = "wrong"
    assert "needs 3 records on each side" in answer(records) and "is wrong" in answer(records)


@pytest.mark.parametrize(("width", "media"), SCREENS)
def test_the_page_marks_each_step(width, media, browser):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.set_content(edgegauge.render(history(), "html", trend=True))
    page.emulate_media(media=media)
    assert page.locator("line.mark").count() == 2 and cut_off(page) == []
    page.close()


def test_a_record_has_the_commit_of_its_model_or_a_label(net, tmp_path):
    git = [
        need_program("git") or "git",
        "-C",
        tmp_path,
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@b",
    ]
    model = shutil.copy(net, tmp_path)
    assert quick(model, "litert").models[0].commit is None
    for command in (["init"], ["add", "."], ["commit", "-m", "Add it"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    plain, labelled = quick(model, "litert"), quick(model, "litert", label="v2 <b>")
    assert (plain.models[0].commit.hash, plain.models[0].commit.depth) == (head, 1)
    shown = cli("report", "--trend", plain.path, labelled.path).stdout
    assert head[:8] in shown and "v2 <b>" in shown
    assert cli("report", "--trend", plain.path, "--csv", "-").returncode == 2
