"""The known file formats."""

from importlib.metadata import EntryPoint

from edgegauge.formats.format import Format
from edgegauge.plugins import Registry, load_as

BUILT_IN = {
    "tflite": "edgegauge.formats.tflite:TFLITE",
    "mnn": "edgegauge.formats.mnn:MNN",
    "onnx": "edgegauge.formats.onnx:ONNX",
    "ncnn": "edgegauge.formats.ncnn:NCNN",
    "circle": "edgegauge.formats.tflite:CIRCLE",
    "pdmodel": "edgegauge.formats.paddle:PADDLE",
    "nb": "edgegauge.formats.paddle:PADDLE_LITE",
    "mace": "edgegauge.formats.mace:MACE",
    "openvino": "edgegauge.formats.openvino_ir:OPENVINO",
    "ort": "edgegauge.formats.ort:ORT",
    "pte": "edgegauge.formats.executorch:PTE",
    "pt2": "edgegauge.formats.pytorch:PT2",
    "torchscript": "edgegauge.formats.pytorch:TORCHSCRIPT",
}


def _load(entry: EntryPoint) -> tuple[str, Format]:
    declared = load_as(Format, entry)
    return declared.name, declared


FORMATS = Registry("format", BUILT_IN, _load)


def format_named(name: str) -> Format:
    """Also takes "nb:arm", a format together with the backend that its file was made for."""
    return FORMATS.all[name.partition(":")[0]]


def model_suffixes() -> tuple[str, ...]:
    return tuple(each.suffix for each in FORMATS.all.values())
