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
# Reading a model splits some operators, whose parts get names such as "conv/WithoutBiases".
names = [op.get_friendly_name() for op in model.get_ops()]
names = [name for name in names if {{name, name.rpartition("/")[0]}}.intersection(KEEP_FLOAT)]
kept = nncf.IgnoredScope(names, validate=False)
{}
openvino.save_model(model, TARGET, compress_to_fp16=False)
"""
STATIC = """\
from nncf.quantization.range_estimator import RangeEstimatorParametersSet

options = nncf.AdvancedQuantizationParameters()
if SEVEN_BITS:
    options.overflow_fix = nncf.OverflowFix.ENABLE
if FULL_RANGE:
    # By default it takes the mean of the samples' extremes.
    options.activations_range_estimator_params = RangeEstimatorParametersSet.MINMAX
model = nncf.quantize(
    model,
    nncf.Dataset(samples),
    subset_size=len(samples),
    ignored_scope=kept,
    model_type={},
    advanced_parameters=options,
)"""
FOUR_BITS = """\
mode, fallback = nncf.CompressWeightsMode.INT4_SYM, nncf.GroupSizeFallbackMode.IGNORE
options = nncf.AdvancedCompressionParameters(group_size_fallback_mode=fallback)
model = nncf.compress_weights(
    model, mode=mode, group_size=32, ignored_scope=kept, advanced_parameters=options
)"""
EIGHT_BITS = "model = nncf.compress_weights(model, ignored_scope=kept)"

RECIPES = (
    Recipe(TOOL, "fp16", HALF),
    Recipe(TOOL, "weight-int8", WITH_NNCF.format(EIGHT_BITS)),
    *(
        Recipe(
            TOOL,
            "static-int8",
            WITH_NNCF.format(STATIC.format(model_type)),
            calibrates=True,
            is_integer=True,
            suits=suits,
        )
        for model_type, suits in (
            ("None", lambda facts: not is_transformer(facts)),
            ("nncf.ModelType.TRANSFORMER", is_transformer),
        )
    ),
    Recipe(TOOL, "weight-int4", WITH_NNCF.format(FOUR_BITS), suits=is_transformer),
)
