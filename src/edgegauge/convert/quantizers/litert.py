"""ai-edge-quantizer, for LiteRT."""

from edgegauge.convert.quantizers.recipe import Quantizer, Recipe

# XNNPACK names its kernels' types. LiteRT's own, in capitals, compute in those of the file.
TOOL = Quantizer("litert", "ai-edge-quantizer", ("tflite",), "tflite", r"\bQ[A-Z]+\d|^[A-Z0-9_]+$")

LOAD = """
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
WEIGHTS = f"""{LOAD}\
tool.load_quantization_recipe(recipe.{{}}())
tool.quantize().export_model(TARGET, overwrite=True)
"""
HALF = f"""{LOAD}\
tool.add_weight_only_config(".*", "*", 16, algorithm_key="float_casting")
tool.quantize().export_model(TARGET, overwrite=True)
"""
STATIC = """\
tool.load_quantization_recipe(recipe.{}())
for name in KEEP_FLOAT:
    tool.update_quantization_recipe(f"^{{re.escape(name)}};", "*", algorithm_key="no_quantize")
signature = model.signatureDefs[0]
names = {{p.name.decode(): graph.tensors[p.tensorIndex].name.decode() for p in signature.inputs}}
feeds = [{{alias: sample[name] for alias, name in names.items()}} for sample in samples]
ranges = tool.calibrate({{signature.signatureKey.decode(): feeds}}, num_threads=1)
tool.quantize(ranges).export_model(TARGET, overwrite=True)
"""


def _static(name: str, function: str) -> Recipe:
    code = f"import re\n{LOAD}{STATIC.format(function)}"
    return Recipe(TOOL, name, code, calibrates=True, is_integer=True, can_keep_float=True)


RECIPES = (
    Recipe(TOOL, "fp16", HALF),
    Recipe(TOOL, "weight-int8", WEIGHTS.format("weight_only_wi8_afp32")),
    Recipe(TOOL, "dynamic-int8", WEIGHTS.format("dynamic_wi8_afp32"), is_integer=True),
    _static("static-int8", "static_wi8_ai8"),
    _static("static-16x8", "static_wi8_ai16"),
    Recipe(TOOL, "dynamic-int4", WEIGHTS.format("dynamic_wi4_afp32"), is_integer=True),
)
