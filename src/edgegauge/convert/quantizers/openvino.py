"""NNCF, for OpenVINO."""

from edgegauge.convert.quantizers.recipe import Quantizer, Recipe, is_transformer

TOOL = Quantizer("openvino", "nncf", ("openvino", "onnx", "tflite"), "openvino", "(?i)_[iu]8$")

HALF = """
import openvino

openvino.save_model(openvino.Core().read_model(SOURCE), TARGET, compress_to_fp16=True)
"""
WITH_NNCF = """
import nncf
import openvino

model = openvino.Core().read_model(SOURCE)
{}
openvino.save_model(model, TARGET, compress_to_fp16=False)
"""
STATIC = """\
model = nncf.quantize(
    model,
    nncf.Dataset(samples),
    subset_size=len(samples),
    ignored_scope=nncf.IgnoredScope(KEEP_FLOAT, validate=False),
    model_type={},
)"""
FOUR_BITS = """\
mode, fallback = nncf.CompressWeightsMode.INT4_SYM, nncf.GroupSizeFallbackMode.IGNORE
options = nncf.AdvancedCompressionParameters(group_size_fallback_mode=fallback)
model = nncf.compress_weights(model, mode=mode, group_size=32, advanced_parameters=options)"""

RECIPES = (
    Recipe(TOOL, "fp16", HALF),
    Recipe(TOOL, "weight-int8", WITH_NNCF.format("model = nncf.compress_weights(model)")),
    *(
        Recipe(
            TOOL,
            "static-int8",
            WITH_NNCF.format(STATIC.format(model_type)),
            calibrates=True,
            is_integer=True,
            can_keep_float=True,
            suits=suits,
        )
        for model_type, suits in (
            ("None", lambda facts: not is_transformer(facts)),
            ("nncf.ModelType.TRANSFORMER", is_transformer),
        )
    ),
    Recipe(TOOL, "weight-int4", WITH_NNCF.format(FOUR_BITS), suits=is_transformer),
)
