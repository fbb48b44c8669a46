"""For a row that ran in a browser: a page that runs the model, with the runtime's own files."""

import shutil
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np

from edgegauge.envs.browser_packages import VERSIONS, installed_files, packages_folder
from edgegauge.envs.cache import PACKAGE
from edgegauge.errors import InputError
from edgegauge.exporting.example.answers import why_tensors
from edgegauge.exporting.example.compose import Example
from edgegauge.exporting.example.runtime import rebuild_setup
from edgegauge.formats.contract import Contract
from edgegauge.record.export import ImageSteps, RowFile, Usage
from edgegauge.record.schema import Row

WEB = PACKAGE / "worker" / "web"
OWN_FILES = ("export/index.html", "export/example.js", "host.js", "browser.js", "tensors.js")
SERVER = PACKAGE / "exporting" / "pieces" / "page_server.py"
SCRIPT = "runtime.js"
# As Pillow makes grey.
GREY = 0.299, 0.587, 0.114


def write_page(folder: Path, row: Row, contract: Contract, usage: Usage, name: str) -> Example:
    """`name` is the model's file in the folder. Return the server. Raises NoExampleError."""
    file = row.file
    assert file
    setup = rebuild_setup(row, file)
    declared, facts = setup.runtime.declared, setup.artifact.model.facts
    assert declared.web and setup.runtime.script
    if VERSIONS.get(declared.package, row.version) != row.version:
        raise InputError(
            f"{row.id} ran on {declared.title} {row.version}, which is no longer the one "
            "installed. Measure it again."
        )
    patterns = [pattern for backend, pattern in declared.web.files if backend == file.backend]
    copies = {Path(each).name: WEB / each for each in OWN_FILES} | {SCRIPT: setup.runtime.script}
    for each in installed_files():
        if any(fnmatch(each, pattern) for pattern in patterns):
            copies[f"packages/{each}"] = packages_folder() / each
    for place, source in copies.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / place)
    job = {
        "backend": file.backend,
        "threads": file.threads,
        "options": file.options,
        "model": quote(name),
        "companions": [(each.location, quote(each.location or "")) for each in file.files[1:]],
        "outputs": [port.name for port in file.outputs],
        "aliases": [(t.name, t.alias) for t in (*facts.inputs, *facts.outputs) if t.alias],
    }
    inputs = [{"name": port.name, "dtype": port.dtype, "shape": port.shape} for port in file.inputs]
    image, classes = _image_input(usage, file), _classes(contract, usage, file)
    content = {"job": job, "script": SCRIPT, "inputs": inputs, "image": image, "classes": classes}
    (folder / "job.json").write_bytes(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
    takes = (
        "an image, which the browser resizes with its own filter"
        if image
        else "an .npy file for each input"
    )
    gives = "the best classes" if classes else "the start of each output"
    notes = [f"The example serves index.html, which takes {takes}, and shows {gives}."]
    if setup.backend.device == "gpu":
        notes.append("The page needs WebGPU. For visitors without it, export a row on wasm too.")
    if image and isinstance(usage.steps, ImageSteps) and usage.steps.is_scaling_assumed:
        notes.append(
            "Nothing stated how pixels are scaled, so they go from 0 to 1, as in the measurement."
        )
    return Example(SERVER.read_text(), "[PORT]", notes)


def _image_input(usage: Usage, file: RowFile) -> dict[str, Any] | None:
    """None unless the one input is one image, which is stretched or cut to size."""
    steps, port = usage.steps, file.inputs[0]
    if not isinstance(steps, ImageSteps) or file.inputs[1:] or not port.source_tensor:
        return None
    if steps.resize not in ("stretch", "crop") or port.dtype not in ("float32", "uint8"):
        return None
    if steps.layout not in ("NCHW", "NHWC") or len(port.shape) != 4:
        return None
    layout = "".join(steps.layout[axis] for axis in port.source_axes or range(4))
    size = dict(zip(layout, port.shape, strict=True))
    if layout not in ("NCHW", "NHWC") or size["N"] != 1 or size["C"] not in (1, 3):
        return None
    mean, std = np.resize(steps.mean or 0.0, size["C"]), np.resize(steps.std or 1.0, size["C"])
    scale, offset = 1 / std, -mean / std
    if steps.std and port.quantization and port.dtype == "uint8":
        step, zero = port.quantization.scale, port.quantization.zero_point
        scale, offset = scale / step, offset / step + zero
    elif not steps.std and port.dtype != port.source_tensor.dtype:
        return None
    colours = np.eye(3)[:: -1 if steps.bgr else 1].tolist()
    return {
        "width": size["W"],
        "height": size["H"],
        "is_planar": layout == "NCHW",
        "crop": steps.crop or 1,
        "keeps_proportions": steps.resize == "crop",
        "channels": colours if size["C"] == 3 else [GREY],
        "scale": scale.tolist(),
        "offset": offset.tolist(),
    }


def _classes(contract: Contract, usage: Usage, file: RowFile) -> dict[str, Any] | None:
    task = contract.task
    if (task.name, task.decoding) != ("classification", "best") or why_tensors(
        contract, usage, file
    ):
        return None
    port = next(each for each in file.outputs if each.source == task.output)
    if np.prod(port.shape) != max(port.shape, default=0) or port.dtype == "float16":
        return None
    scaled = port.quantization if "int" in port.dtype else None
    scale, zero = (scaled.scale, scaled.zero_point) if scaled else (1, 0)
    return {"output": port.name, "names": usage.class_names, "scale": scale, "zero_point": zero}
