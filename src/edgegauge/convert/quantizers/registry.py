"""Every recipe."""

from edgegauge.convert.quantizers import litert, mnn, onnxruntime, openvino

RECIPES = (*litert.RECIPES, *onnxruntime.RECIPES, *openvino.RECIPES, *mnn.RECIPES)
