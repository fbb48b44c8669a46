"""A job keeps what the model's side files declared, and reads nothing outside its upload."""

import json
import shutil
import subprocess
import sys

import models
import pytest
from pydantic import ValidationError
from support import need_runtime

from edgegauge.contract.file import read_contract
from edgegauge.lab import child
from edgegauge.lab.job_requests import JobRequest
from edgegauge.lab.uploads import UploadBundle


def sent(home, **arguments):
    """Return the request, with its files laid out as an agent would."""
    bundle = UploadBundle()
    packed = bundle.pack(arguments)
    for name, path in bundle.paths.items():
        (home / child.FILES / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, home / child.FILES / name)
    return JobRequest(kind="run", arguments=packed, files=bundle.digests())


def outcome(home, request):
    task = {"kind": "run", "target": "local", "niceness": 0, "memory_bytes": 2**40}
    task["arguments"] = request.given | {"runs": 1, "warmup": 0}
    (home / child.TASK).write_text(json.dumps(task))
    # It ends when its standard input is closed.
    argv = [sys.executable, "-m", child.__name__]
    with subprocess.Popen(argv, cwd=home, stdin=subprocess.PIPE) as process:
        process.wait(300)
    (written,) = (path for name in (child.RECORD, child.FAILURE) if (path := home / name).exists())
    return json.loads(written.read_text())


def test_side_files_and_a_bundles_model_go_with_a_job(tmp_path, test_data):
    need_runtime("ncnn", "litert")
    export = test_data / "cases" / "export_folder_metadata_ignored" / "det_ncnn_model"
    member = test_data / "cases" / "mediapipe_task_bundle" / "hands.task" / "joint_points"
    request = sent(tmp_path, models=[export, member], runtimes=["ncnn", "litert"])
    detector, part = outcome(tmp_path, request)["models"]
    assert detector["inputs"][0]["shape"] == [3, 160, 160]
    assert detector["contract"]["task"]["basis"]["name"]["detail"] == "metadata.yaml"
    assert part["name"] == "hands.task (joint_points)"


def test_the_hubs_side_files_go_beside_the_model(tmp_path):
    (tmp_path / "onnx").mkdir()
    graph = "(float[1,3,8,8] pixel_values) => (float[1,3,8,8] y) { y = Relu(pixel_values) }"
    model = models.write_onnx(tmp_path / "onnx" / "m.onnx", graph)
    (tmp_path / "config.json").write_text("{}")
    assert "model0/config.json" in sent(tmp_path / "job", models=[model]).files


def test_a_contracts_tokenizer_goes_with_it(tmp_path, onnx_net):
    (tmp_path / "mine").mkdir()
    (tmp_path / "tokenizer.json").write_text("{}")
    contract = tmp_path / "mine" / "c.toml"
    contract.write_text('[inputs.ids]\nkind = "text"\ntokenizer = "../tokenizer.json"')
    flags = {"contract": contract, "tokenizer": tmp_path, "sample_rate": 8000, "text_column": "a"}
    given = sent(home := tmp_path / "job", models=[onnx_net], **flags).arguments
    assert (given.tokenizer, given.sample_rate) == ("tokenizer/tokenizer.json", 8000)
    (copy,) = read_contract(home / child.FILES / given.contract).tokenizers
    assert copy == str(home / child.FILES / "contract" / "0" / "tokenizer.json")


def test_a_job_reads_no_tokenizer_outside_its_upload(tmp_path, onnx_net):
    (contract := tmp_path / "c.toml").write_text("")
    request = sent(home := tmp_path / "job", models=[onnx_net], contract=contract)
    (home / child.FILES / "contract" / "c.toml").write_text(
        f'[inputs.ids]\ntokenizer = "{contract}"'
    )
    assert "name a file that is sent with it" in outcome(home, request)["text"]
    for key in ("contract", "tokenizer"):
        for name in (str(contract), "../c.toml", "hf://a/b", "absent.json"):
            arguments = request.given | {key: name}
            with pytest.raises(ValidationError):
                JobRequest(kind="run", arguments=arguments, files=request.files)
