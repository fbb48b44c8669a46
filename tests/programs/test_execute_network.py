"""ExecuteNetwork with several outputs, and with a delegate that leaves work to TFLite."""

from types import SimpleNamespace

import pytest

from edgegauge.programs.execute_network import ExecuteNetwork

CALLS = ["Info: Inference time: 9.00 ms", "Info: Inference time: 4.00 ms"]


def parsed(*lines):
    (result,) = ExecuteNetwork().parse("\n".join(["Info: ArmNN v33.2.0", *lines]))
    return result


@pytest.mark.parametrize(
    "files",
    [[b"boxes, Float32 : 3 4 ", b"scores, Float32 : 1 2 "], [b"1.0 2.0 ", b"3.0 4.0 "]],
    ids=["parser", "delegate"],
)
def test_outputs_come_in_the_models_order(files):
    tensors = [SimpleNamespace(name=name, dtype="float32") for name in ("scores", "boxes")]
    outputs = ExecuteNetwork().read_outputs(files, tensors)
    assert [values.tolist() for values in outputs] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "said",
    ["Info: ... executed entirely by TfLite", "Warning: ... resulted in kTfLiteApplicationError."],
)
def test_a_delegate_that_takes_nothing_is_fallback(said):
    result = parsed(said, *CALLS)
    assert (result.status, result.times) == ("fallback", [])


@pytest.mark.parametrize("delegate", ["armnn_delegate", "armnn_opaque_delegate"])
def test_a_model_that_the_delegate_takes_in_two_parts(delegate):
    part = ["Info: Parse nodes to ArmNN time: 1.50 ms", "Info: Load ArmnnSubgraph time: 2.00 ms"]
    left = f"ERROR: Operator TOPK_V2 [48] is not supported by {delegate}."
    result = parsed(left, *part, *part, *CALLS)
    assert (result.status, result.load, result.prepare, result.times) == ("ok", 3, 4, [4])
    assert result.notes == ["operators of type TOPK_V2 fell back to TFLite's own kernels"]


def test_a_backend_that_the_delegate_lacks():
    result = parsed("Fatal: TfLiteArmnnDelegate: No known backend specified.")
    assert (result.status, result.backend_missing) == ("unsupported", True)
