"""MNN's converter, which stores weights in fewer bits."""

from edgegauge.convert.quantizers.recipe import Quantizer, Recipe

TOOL = Quantizer("mnn", "MNN", ("mnn",), "mnn", has_environment=False)

CODE = """
# The converter itself. The mnnconvert command around it reports its use.
import _tools

files = ["-f", "MNN", "--modelFile", SOURCE, "--MNNModel", TARGET]
_tools.mnnconvert(["mnnconvert", *files, *{!r}.split()])
"""

RECIPES = (
    Recipe(TOOL, "fp16", CODE.format("--fp16")),
    Recipe(TOOL, "weight-int8", CODE.format("--weightQuantBits 8")),
    Recipe(TOOL, "weight-int4", CODE.format("--weightQuantBits 4 --weightQuantBlock 32")),
)
