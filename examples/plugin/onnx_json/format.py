"""The file format."""

from collections import Counter
from typing import Any

from edgegauge.extending import Facts, Format, Tensor


def recognises(head: bytes) -> bool:
    return head.lstrip().startswith(b"{") and b'"ir_version"' in head


def read(content: Any) -> Facts:
    import onnx

    graph = onnx.load_model_from_string(bytes(content), format="json").graph

    def tensor(value: Any) -> Tensor:
        kind = value.type.tensor_type
        shape = tuple(each.dim_value or each.dim_param or "?" for each in kind.shape.dim)
        return Tensor(value.name, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name, shape)

    weights = {each.name for each in graph.initializer}
    return Facts(
        format="onnx-json",
        inputs=[tensor(each) for each in graph.input if each.name not in weights],
        outputs=[tensor(each) for each in graph.output],
        operators=dict(Counter(node.op_type for node in graph.node)),
    )


ONNX_JSON = Format("onnx-json", "an ONNX JSON", ".onnxjson", recognises, read)
