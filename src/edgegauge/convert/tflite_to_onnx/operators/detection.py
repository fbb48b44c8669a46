"""Non-maximum suppression, and the decoding at the end of an SSD detector."""

import numpy as np

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule
from edgegauge.convert.tflite_to_onnx.graph import Graph, Operand, Value
from edgegauge.convert.tflite_to_onnx.source import UnsupportedError

# The columns of NonMaxSuppression's result.
CLASS, BOX = 1, 2
DEFAULT_DETECTIONS_PER_CLASS = 100


def _suppress(
    graph: Graph, boxes: Value, scores: Value, limit: int, overlap: Operand, least: Operand
) -> Value:
    """Return the rows that survive, for boxes [n, 4] and scores [classes, n]."""
    batched = [layout.plain(graph, layout.insert_axes(graph, v, [0])) for v in (boxes, scores)]
    return graph.compute(
        "NonMaxSuppression", *batched, [limit], overlap, least, result_shape=(None, 3)
    )


def _count(graph: Graph, rows: Value) -> Value:
    return graph.compute("Slice", graph.compute("Shape", rows), [0], [1])


def _filled(graph: Graph, rows: Value, length: int) -> Value:
    """Add rows of zeros up to that length, since LiteRT's results have a fixed size."""
    zeros = np.zeros([length, *(size or 0 for size in rows.shape[1:])], rows.dtype)
    longer = graph.compute("Concat", rows, zeros, axis=0)
    return graph.compute("Slice", longer, [0], [length], result_shape=zeros.shape)


def _non_max_suppression(call: Call) -> list[Value]:
    graph, scores, limit = call.graph, call.input(1), call.integers(2)[0]
    has_scores = call.operator.name.endswith("V5")
    if has_scores and call.array(5).any():
        raise UnsupportedError("soft suppression")
    thresholds = [layout.reshape(graph, call.input(index), [1]) for index in (3, 4)]
    one_class = layout.insert_axes(graph, scores, [0])
    rows = _suppress(graph, call.input(), one_class, limit, *thresholds)
    kept = graph.compute("Gather", rows, BOX, axis=1)
    results = [kept, graph.compute("Gather", scores, kept)] if has_scores else [kept]
    count = layout.reshape(graph, _count(graph, kept), [])
    return [*(_filled(graph, each, limit) for each in results), count]


def _decode_boxes(call: Call) -> Value:
    """Return corners, from offsets of centre and size against the anchors."""
    graph, compute = call.graph, call.graph.compute
    offsets = layout.plain(graph, layout.remove_axes(graph, call.input(), [0]))
    anchors = call.array(2)
    scales = np.array([call.option(f"{side}_scale") for side in "yxhw"], np.float32)
    # Any further columns are key points.
    shifts, stretches = (compute("Slice", offsets, [at], [at + 2], [1]) for at in (0, 2))
    centres = compute("Add", compute("Mul", shifts, anchors[:, 2:] / scales[:2]), anchors[:, :2])
    halves = compute(
        "Mul", compute("Exp", compute("Div", stretches, scales[2:])), anchors[:, 2:] / 2
    )
    return compute(
        "Concat", compute("Sub", centres, halves), compute("Add", centres, halves), axis=1
    )


def _detection_postprocess(call: Call) -> list[Value]:
    """Return boxes, classes, scores and their count."""
    graph, compute, limit = call.graph, call.graph.compute, call.option("max_detections")
    if call.option("max_classes_per_detection", 1) != 1:
        raise UnsupportedError("several classes for each detection")
    boxes = _decode_boxes(call)
    scores = layout.plain(graph, layout.remove_axes(graph, call.input(1), [0]))
    # The background's column comes first, where there is one.
    if skipped := scores.sizes[1] - call.option("num_classes"):
        scores = graph.move("Slice", scores, [skipped], [scores.sizes[1]], [1])
    overlap = np.array([call.option("nms_iou_threshold")], np.float32)
    # LiteRT keeps a score that equals the threshold, and ONNX does not.
    least = np.nextafter(np.array([call.option("nms_score_threshold")], np.float32), -np.inf)
    if call.option("use_regular_nms"):
        each = call.option("detections_per_class", DEFAULT_DETECTIONS_PER_CLASS)
        rows = _suppress(graph, boxes, layout.transposed(scores, [1, 0]), each, overlap, least)
        pairs = compute("Gather", rows, [BOX, CLASS], axis=1)
        count = compute("Min", _count(graph, rows), [limit])
        kept_scores, best = graph.compute_many(
            "TopK", 2, compute("GatherND", scores, pairs), count, result_shape=(None,)
        )
        kept, classes = (
            compute("Gather", compute("Gather", pairs, best), n, axis=1) for n in (0, 1)
        )
    else:
        highest = compute("ReduceMax", scores, axes=[1], keepdims=0)
        rows = _suppress(
            graph, boxes, layout.insert_axes(graph, highest, [0]), limit, overlap, least
        )
        kept, count = compute("Gather", rows, BOX, axis=1), _count(graph, rows)
        kept_scores = compute("Gather", highest, kept)
        # One more row, since ONNX Runtime's ArgMax mishandles a tensor that has none.
        ranked = graph.move("Gather", scores, compute("Concat", kept, [0], axis=0))
        classes = compute("ArgMax", ranked, axis=1, keepdims=0)
        classes = compute("Slice", classes, [0], [-1])
    results = [compute("Gather", boxes, kept), classes, kept_scores]
    return [*(layout.insert_axes(graph, _filled(graph, r, limit), [0]) for r in results), count]


RULES: dict[str, Rule] = {
    "NON_MAX_SUPPRESSION_V4": _non_max_suppression,
    "NON_MAX_SUPPRESSION_V5": _non_max_suppression,
    "TFLite_Detection_PostProcess": _detection_postprocess,
}
