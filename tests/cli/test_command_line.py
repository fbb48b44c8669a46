"""The public contract: flags, exit codes, streams, records and reports."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
import typing
from pathlib import Path

import jsonschema
import models
import pytest
from released import interface
from rich.cells import cell_len
from support import COMMAND, ROOT, cli, quick

import edgegauge
from edgegauge.flags import commands, declared
from edgegauge.record.check import TaskName
from edgegauge.record.files import json_schema
from edgegauge.record.tuning import Objective
from edgegauge.report.ranking import write_record
from edgegauge.report.terminal import to_text
from edgegauge.report.text import Page

SCHEMA = json.loads((ROOT / "docs" / "record.schema.json").read_text())
QUICK = ("--runs", 2, "--warmup", 0)


def validated(text):
    document = json.loads(text)
    jsonschema.validate(document, SCHEMA)
    return document


def test_the_published_schema_is_current():
    assert json.loads(json.dumps(json_schema())) == SCHEMA, "run `make schema`"


def test_json_on_stdout_is_the_saved_record_with_rows_in_the_order_asked(net, onnx_net):
    candidates = ["-r", "onnxruntime", "-r", "litert:builtin", "-r", "onnxruntime"]
    finished = cli("run", net, *candidates, "--time", 1, "--seed", 5, "--json", "-")
    record = validated(finished.stdout)
    first, second, third = rows = record["rows"]

    assert finished.returncode == 0 and "timing" in finished.stderr
    assert (record["format"], record["kind"], record["settings"]["seed"]) == (1, "run", 5)
    assert [row["runtime"] for row in rows] == ["onnxruntime", "litert", "onnxruntime"]
    assert len({row["id"] for row in rows}) == 3
    assert first["versus"] is None
    assert second["versus"]["baseline"] == third["versus"]["baseline"] == first["id"]
    assert len(record["models"][0]["sha256"]) == 64 and record["machines"][0]["cores"]
    assert Path(record["path"]).read_text() == finished.stdout
    assert edgegauge.to_json(edgegauge.load_record(record["path"])).decode() == finished.stdout


def test_without_named_candidates_each_model_has_its_fastest_as_baseline(net, tmp_path):
    (tmp_path / "net.tflite").write_bytes(net.read_bytes())
    record = quick([net, tmp_path / "net.tflite"])
    assert len({model.name for model in record.models}) == 2
    for model in record.models:
        others = [row for row in record.rows if row.model == model.name and row.versus]
        assert others and {row.versus.baseline for row in others} == {model.baseline}
        assert min(row.versus.ratio for row in others) >= 1


def test_exit_1_only_for_a_named_candidate_or_when_nothing_is_ok(net, tmp_path):
    assert cli("run", net, "-r", "litert", "-r", "onnxruntime:cuda", *QUICK).returncode == 1
    unknown = models.chain_tflite(tmp_path / "custom.tflite", "MyOperator")
    finished = cli("run", unknown, *QUICK, EDGEGAUGE_ENVS_DIR=str(tmp_path))
    assert finished.returncode == 1 and "MyOperator is a custom operator" in finished.stdout
    finished = cli("run", net, *QUICK, EDGEGAUGE_ENVS_DIR=str(tmp_path))
    assert finished.returncode == 0 and "unsupported" in finished.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-r", "tflite"], "Did you mean litert?"),
        (["-r", "ncnn,winograd=maybe"], "Choose from on, off"),
        (["-r", "litert:builtin,precision=fp16"], "only on xnnpack, gpu"),
        (["-r", "litert,cache"], "KEY=VALUE"),
        (["--threads", "0"], "from 1 to 256"),
        (["--threads", "1..999999999"], "from 1 to 256"),
        (["--time", "nan"], "--time cannot be nan"),
        (["--time", "1", "--runs", "5"], "Give one of them"),
        (["--shape", "picture=1,a"], "NAME=1,3,224,224"),
        (["--mean", "1"], "apply to images"),
        (["--target", "mars"], 'no target "mars"'),
        (["--json", "/nonexistent/a.json"], "folder that exists"),
        (["--json", "-", "--csv", "-"], "same destination"),
        (["--turbo"], "No such option"),
    ],
)
def test_bad_usage_is_exit_2_before_any_work(flags, message, net):
    finished = cli("run", net, *flags)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr and "checking" not in finished.stderr


def test_a_model_is_never_overwritten_by_its_result(tmp_path):
    model = models.classifier_tflite(tmp_path / "m.tflite")
    content = model.read_bytes()
    assert cli("run", model, "--json", model).returncode == 2
    assert model.read_bytes() == content


def test_a_record_that_cannot_be_saved_still_reaches_the_user(net):
    finished = cli("run", net, "-r", "litert", *QUICK, EDGEGAUGE_DATA_DIR=str(net))
    assert finished.returncode == 0 and " time " in finished.stdout
    assert "could not be saved" in finished.stderr


@pytest.mark.parametrize(
    ("content", "message"), [('{"format": 99}', "Upgrade edgegauge"), ("[1", "not a record")]
)
def test_a_foreign_record_is_refused(content, message, tmp_path):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(edgegauge.InputError, match=message):
        edgegauge.load_record(tmp_path / "r.json")


@pytest.fixture(scope="module")
def mixed_record(net):
    candidates = ["litert", "onnxruntime,optimize=basic", "onnxruntime:cuda", "faulty,fault=nan"]
    return quick(net, candidates, runs=700)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_report_fits_the_width_and_loses_nothing(width, mixed_record):
    page = Page(width)
    write_record(page, mixed_record)
    assert max(map(cell_len, to_text(page).splitlines())) <= width
    words = to_text(page).split()
    wanted = (
        "time 95% against output ran route mean min p90 p99 max copies load prepare first memory"
    )
    assert {*wanted.split(), "baseline", "fallback", "wrong", "NaN"} <= set(words)


def test_names_stay_text_in_the_terminal_and_in_csv(tmp_path):
    name = "=cmd() [red] \x1b[2J,\n'x'.tflite"
    model = models.classifier_tflite(tmp_path / name, output_name="\x1b]0;title\a[/bold]")
    table = tmp_path / "rows.csv"
    finished = cli("run", model, "-r", "litert", "-r", "faulty,fault=nan", *QUICK, "--csv", table)
    shown = finished.stdout + finished.stderr + cli("inspect", model).stdout
    assert "\x1b" not in shown and "[red] \\x1b[2J" in shown and "[/bold]" in shown
    good, bad = csv.DictReader(io.StringIO(table.read_text()))
    assert good["model"].startswith("'=cmd()") and float(good["median_ms"]) > 0
    assert (bad["status"], bad["median_ms"]) == ("wrong", "")


def test_progress_is_one_live_line_on_a_terminal(net):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "run", net, "-r", "litert", "--time", "1"]
    environment = {**os.environ, "TERM": "xterm"}
    table = subprocess.check_output(command, stderr=theirs, env=environment, text=True)
    shown = os.read(ours, 1 << 16).decode()
    assert "timing [###" in shown and shown.count("\n") == 1
    assert "\x1b" not in table


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "edgegauge", "run", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert "--threads" in finished.stdout and not imported & {"numpy", "rich", "msgspec"}


def test_inspect_reports_the_graph_and_tries_the_runtimes(net):
    found = validated(cli("inspect", net, "--json", "-").stdout)
    facts, statuses = found["facts"], {row["runtime"]: row["status"] for row in found["rows"]}
    assert facts["operators"] == {"CONV_2D": 2, "RESHAPE": 1}
    assert facts["parameters"] == 8 * 12 + 8 + 10 * models.FEATURES + 10
    assert facts["multiply_accumulates"] == (12 + 10) * models.FEATURES
    assert (statuses["litert"], statuses["onnxruntime"]) == ("ok", "untried")
    assert "picture: float32[1,24,24,3]" in cli("inspect", net).stdout


@pytest.mark.parametrize(
    ("operator", "kind"),
    [
        ("FlexErf", "Flex"),
        ("edgetpu-custom-op", "Edge TPU"),
        ("ethos-u", "Ethos-U"),
        ("Mine", "custom"),
    ],
)
def test_inspect_names_special_operators(operator, kind, tmp_path):
    shown = cli("inspect", models.chain_tflite(tmp_path / "m.tflite", operator)).stdout
    assert f"{operator} ({kind} operator)" in shown and f"{operator} is a" in shown


def test_doctor_tries_backends_and_says_how_to_get_what_is_missing(tmp_path):
    found = validated(cli("doctor", "--json", "-", EDGEGAUGE_ENVS_DIR=str(tmp_path)).stdout)
    rows = {(row["runtime"], row["backend"]): row for row in found["rows"]}
    assert rows["litert", "xnnpack"]["status"] == rows["onnxruntime", "cpu"]["status"] == "ok"
    assert rows["onnxruntime", "cuda"]["status"] == "unusable"
    assert "CUDA" in rows["onnxruntime", "cuda"]["remedy"]
    assert "edgegauge install pnnx" in [row["remedy"] for row in found["converters"]]


def test_a_failed_install_leaves_nothing_half_made(tmp_path):
    folder = {"EDGEGAUGE_ENVS_DIR": str(tmp_path)}
    assert cli("install", "nonsense", **folder).returncode == 2
    finished = cli("install", "pnnx", "--python", tmp_path / "absent", **folder)
    assert finished.returncode == 1 and "--python" in finished.stderr
    assert not (tmp_path / "pnnx").exists()


def test_help_groups_the_flags_by_topic():
    text = cli("run", "--help").stdout
    timing = text[text.index("\nTiming:") : text.index("\nHeat and sustained load:")]
    assert "--warmup" in timing and "--sustain" not in timing


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("tu", ["tune"]), ("run --war", ["--warmup"]), ("run m -r onnxr", ["onnxruntime"]),
     ("tune m --objective c", ["cold"])],
)  # fmt: skip
def test_the_shell_completes_commands_flags_and_values(typed, expected):
    words = {"COMP_WORDS": f"edgegauge {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert cli(_EDGEGAUGE_COMPLETE="complete_bash", **words).stdout.split() == expected


@pytest.mark.parametrize(
    "name", ["run", "tune", "evaluate", "validate", "score", "profile", "micro"]
)
def test_a_commands_flags_are_the_arguments_of_its_function(name):
    lines = interface.arguments("", getattr(edgegauge, name))
    arguments = {re.search(r"[a-z_]+", line)[0] for line in lines} - {"progress", "command"}
    assert {flag.keyword for flag in getattr(commands, name.upper())} == arguments


def test_choices_are_those_that_a_record_can_hold():
    assert set(declared.TASK.choices) == {*typing.get_args(TaskName), "none"}
    assert declared.OBJECTIVE.choices == typing.get_args(Objective)


def test_a_list_that_is_given_twice_adds_up(net):
    flags = ("-r", "litert", "--runs", "3", "--threads", "1", "--threads", "2", "--json", "-")
    rows = json.loads(cli("run", net, *flags).stdout)["rows"]
    assert [row["asked"]["threads"] for row in rows] == [1, 2]
