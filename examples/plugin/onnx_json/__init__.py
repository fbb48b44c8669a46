"""An example plug-in: ONNX models as JSON, run by the evaluator of the onnx package."""
