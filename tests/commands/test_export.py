"""`--export`, and `edgegauge export` afterwards."""

import copy
import json
import shutil
from pathlib import Path

import pytest
from support import FIXTURES, cli, quick

import edgegauge
from edgegauge import InputError
from edgegauge.lab import child


@pytest.fixture(scope="module")
def measured(net, pictures, tmp_path_factory):
    """A record with three rows, of which the last is wrong, and the folder that it wrote."""
    folder = tmp_path_factory.mktemp("export")
    model = shutil.copy(net, folder)
    runtimes = ["litert:builtin,threads=2", "onnxruntime", "faulty:xnnpack,fault=garbage"]
    image = pictures.folder / pictures.files[0]
    record = quick(model, runtimes, inputs=image, export=folder / "ship")
    assert [row.status for row in record.rows] == ["ok", "ok", "wrong"]
    return record, folder


def contents(model):
    return {path.name: path.read_bytes() for path in Path(model).parent.iterdir()}


def test_afterwards_the_fastest_row_gets_the_same_folder(measured, tmp_path):
    record, _ = measured
    fastest = min(record.rows[:2], key=lambda row: row.latency_ms.typical)
    (done,) = edgegauge.export(record.path, to=tmp_path)
    assert (
        done.row == fastest.id and Path(done.path).parts[-2:] == Path(fastest.exported).parts[-2:]
    )
    assert contents(done.path) == contents(fastest.exported)
    assert record.rows[1].exported and not record.rows[2].exported
    first_screen = edgegauge.render(record).split("\n\n")[1]
    assert fastest.exported in first_screen and "example.py IMAGE" in first_screen


def test_a_file_that_was_not_converted_is_written_with_its_settings(measured, net, tmp_path):
    (done,) = edgegauge.export(measured[0], row="litert", to=tmp_path)
    files = contents(done.path)
    assert files.keys() == {"net.tflite", "contract.json", "example.py"}
    assert files["net.tflite"] == net.read_bytes() and not done.input_changes
    settings = json.loads(files["contract.json"])["settings"]
    assert (settings["backend"], settings["threads"]) == ("builtin", 2)
    assert b"num_threads=2" in files["example.py"] and b"ai-edge-litert" in files["example.py"]


def test_the_command_says_the_path_and_what_changed(measured, tmp_path):
    done = cli("export", measured[0].path, "--row", "onnxruntime", "--to", "ship", cwd=tmp_path)
    assert done.returncode == 0 and (tmp_path / "ship/net-onnxruntime/net.onnx").is_file()
    assert "ship/net-onnxruntime/net.onnx" in done.stdout
    assert "NHWC[1,24,24,3] became NCHW[1,3,24,24]" in done.stdout
    assert "Nothing stated how pixels are scaled" in done.stdout


@pytest.mark.parametrize(
    ("row", "message"),
    [("faulty", "since it is wrong: .*logits"), ("mnn", 'no row "mnn". Choose from net.tflite/')],
)
def test_a_row_that_did_not_pass_is_refused(row, message, measured, tmp_path):
    with pytest.raises(InputError, match=message):
        edgegauge.export(measured[0], row=row, to=tmp_path / "ship")
    assert not (tmp_path / "ship").exists()


@pytest.mark.parametrize("cause", ["has left the cache", "has changed"])
def test_a_lost_file_is_named_with_the_command_that_makes_it(cause, measured, tmp_path):
    record, _ = measured
    cached = Path(record.rows[1].file.files[0].path)
    original = cached.read_bytes()
    try:
        cached.unlink() if "left" in cause else cached.write_bytes(original + b"\0")
        with pytest.raises(InputError, match=f"{cause}.*`edgegauge run .*net.tflite -r "):
            edgegauge.export(record, row="onnxruntime", to=tmp_path / "ship")
    finally:
        cached.write_bytes(original)
    assert not (tmp_path / "ship").exists()


def test_a_record_without_its_files_says_so(measured, tmp_path):
    old = edgegauge.load_record(FIXTURES / "released/5a13c47/run.json")
    from_a_lab = child._as_sent(copy.deepcopy(measured[0]), f"{measured[1]}/")
    for record in (old, from_a_lab):
        with pytest.raises(InputError, match=r"does not say which file .* Make it again with"):
            edgegauge.export(record, to=tmp_path)


def test_a_runtime_without_python_gets_no_example(measured, tmp_path):
    record = copy.deepcopy(measured[0])
    record.rows[0].file.backend = "nnapi"
    (done,) = edgegauge.export(record, row="litert", to=tmp_path)
    assert contents(done.path).keys() == {"net.tflite", "contract.json"}
    assert done.example_takes is None and "cannot apply the row's settings" in done.notes[-1]


def test_a_row_beyond_a_limit_is_written_only_by_name(net, tmp_path):
    record = quick(net, "litert", max_size="1K", export=tmp_path / "ship")
    assert not record.rows[0].exported and "no row of net.tflite" in record.warnings[-1]
    with pytest.raises(InputError, match="recommends no row"):
        edgegauge.export(record, to=tmp_path / "ship")
    (done,) = edgegauge.export(record, row="litert", to=tmp_path / "ship")
    assert "over the limit on size" in done.notes[0]


def test_no_export_is_written_over_a_file(measured, net):
    before = net.read_bytes()
    with pytest.raises(edgegauge.InputError, match=r"^--to"):
        edgegauge.export(measured[0], to=net)
    assert net.read_bytes() == before
