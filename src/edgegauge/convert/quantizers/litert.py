"""ai-edge-quantizer, for LiteRT."""

from edgegauge.convert.quantizers.recipe import Quantizer, Recipe

# XNNPACK names its kernels' types. LiteRT's own, in capitals, compute in those of the file.
TOOL = Quantizer("litert", "ai-edge-quantizer", ("tflite",), "tflite", r"\bQ[A-Z]+\d|^[A-Z0-9_]+$")

LOAD = """
import re

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from ai_edge_quantizer import quantizer, recipe

with open(SOURCE, "rb") as file:
    model = schema.ModelT.InitFromPackedBuf(file.read(), 0)
# An older file has its operators' codes in another field, and the tool would take all for ADD.
for code in model.operatorCodes:
    code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
# Calibration needs a signature.
graph = model.subgraphs[0]
if not model.signatureDefs:
    ports = [
        [schema.TensorMapT(graph.tensors[n].name, n) for n in side]
        for side in (graph.inputs, graph.outputs)
    ]
    model.signatureDefs = [schema.SignatureDefT(*ports, b"serving_default", 0)]
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b"TFL3")

tool = quantizer.Quantizer(builder.Output())
"""
HALF = 'tool.add_weight_only_config(".*", "*", 16, algorithm_key="float_casting")\n'
READY_MADE = "tool.load_quantization_recipe(recipe.{}())\n"
KEEP = """\
for name in KEEP_FLOAT:
    tool.update_quantization_recipe(f"^{re.escape(name)};", "*", algorithm_key="no_quantize")
"""
WEIGHTS = "tool.quantize().export_model(TARGET, overwrite=True)\n"
STATIC = """\
signature = model.signatureDefs[0]
names = {p.name.decode(): graph.tensors[p.tensorIndex].name.decode() for p in signature.inputs}
feeds = [{alias: sample[name] for alias, name in names.items()} for sample in samples]
# Over one batch, the tool takes a moving average of each tensor's extremes.
ranges = {}
for batch in [[feed] for feed in feeds] if FULL_RANGE else [feeds]:
    found = tool.calibrate({signature.signatureKey.decode(): batch}, num_threads=1)
    for name, own in found.items():
        known = ranges.setdefault(name, own)
        if "min" in own:
            known["min"] = np.minimum(known["min"], own["min"])
            known["max"] = np.maximum(known["max"], own["max"])
tool.quantize(ranges).export_model(TARGET, overwrite=True)
"""


def _code(function: str, end: str = WEIGHTS) -> str:
    return LOAD + READY_MADE.format(function) + KEEP + end


def _static(name: str, function: str) -> Recipe:
    return Recipe(TOOL, name, _code(function, STATIC), calibrates=True, is_integer=True)


RECIPES = (
    Recipe(TOOL, "fp16", LOAD + HALF + KEEP + WEIGHTS),
    Recipe(TOOL, "weight-int8", _code("weight_only_wi8_afp32")),
    Recipe(TOOL, "dynamic-int8", _code("dynamic_wi8_afp32"), is_integer=True),
    _static("static-int8", "static_wi8_ai8"),
    _static("static-16x8", "static_wi8_ai16"),
    Recipe(TOOL, "dynamic-int4", _code("dynamic_wi4_afp32"), is_integer=True),
)
