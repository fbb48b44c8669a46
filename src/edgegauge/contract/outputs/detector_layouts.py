"""Where a detector's outputs hold their boxes, scores and classes."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from edgegauge.contract.outputs.detector import softmax
from edgegauge.contract.outputs.observed import (
    SCORE_WORDS,
    Observed,
    Output,
    Reading,
    is_unit_range,
    is_whole,
    reading,
)
from edgegauge.worker.tensors import Array

# The first column of the box, and the columns of the score and the class, in a list's rows.
ROW_ORDERS = {
    6: {"YOLO": (0, 4, 5), "PaddleDetection": (2, 1, 0)},
    # After the number of the image.
    7: {"YOLOv7": (1, 6, 5), "Caffe's SSD": (3, 2, 1), "YOLO": (0, 4, 5)},
}
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
MAX_LIST_ROWS, MIN_ANCHORS = 1000, 64
# Four values and up to 18 key points.
MAX_BOX_VALUES = 40
MASK_COEFFICIENTS = 32
# Quantisation takes a score this far past 0 or 1.
ROUNDING = 0.02
# Exports to .tflite give boxes as fractions of the image. In pixels, some value lies past this.
MAX_FRACTION = 2
# Over the background, YOLOv8's best class scores about 1e-5 and YOLOv5's about 0.2.
MIN_CONDITIONAL_SCORE = 0.02
# The overlaps that the makers validate with.
V5_IOU, V8_IOU, SSD_IOU = 0.6, 0.7, 0.5
BOX_WORDS = {"box", "boxes", "bbox", "bboxes", "loc", "locations"}
CLASS_WORDS = {"class", "classes", "label", "labels"}


def separate_lists(observed: Observed) -> Iterator[Reading]:
    """As TFLite_Detection_PostProcess, torchvision and MMDeploy give them."""
    for boxes in (each for each in observed.outputs if each.shape[-1:] in ((4,), (5,))):
        rows = [each.size // boxes.shape[-1] for each in boxes.arrays]
        lists = [o for o in observed.outputs if [each.size for each in o.arrays] == rows]
        counts = [o for o in observed.outputs if o.arrays[0].size == 1 and is_whole(o.values)]
        count = next((o for o in counts[::-1] if not any(o is each for each in lists)), None)
        used = {each.name: _used(each.arrays, count) for each in lists}
        scores = {name: values for name, values in used.items() if is_unit_range(values)}
        if boxes.shape[-1] == 5:
            column = _used([each[..., 4] for each in boxes.arrays], count)
            scores = {f"{boxes.name}[4]": column} if is_unit_range(column) else {}
        pairs = [(s, c) for s in scores for c in lists if s != c.name and is_whole(used[c.name])]
        # Both lists may be whole numbers, e.g. where nothing is found.
        named = [(s, c) for s, c in pairs if c.is_named(CLASS_WORDS) or "int" in c.tensor.dtype]
        for score, classes in named if pairs[1:] and len(named) == 1 else pairs:
            yield reading(
                "it gives lists of boxes, scores and classes",
                name="detection",
                boxes=boxes.name if boxes.shape[-1] == 4 else f"{boxes.name}[0:4]",
                scores=score,
                classes=classes.name,
                count=count and count.name,
                max_iou=1.0,
            )


def joined_list(observed: Observed) -> Iterator[Reading]:
    """One row for each object. Masks' coefficients or key points may follow its class."""
    for output in (each for each in observed.outputs if len(each.shape) > 1):
        count, width = output.shape[-2:]
        is_ranked = observed.facts.selection == "ranking"
        if width < 6 or count > MAX_LIST_ROWS or (_anchors(observed, count) and not is_ranked):
            continue
        if any(each.shape[-1] != width for each in output.arrays):
            continue
        rows = np.concatenate([each.reshape(-1, width) for each in output.arrays])
        may_be_wider = is_ranked or observed.known.name or _has_masks(observed)
        orders = ROW_ORDERS.get(width) or ({"YOLO": (0, 4, 5)} if may_be_wider else {})
        for maker, (box, score, label) in orders.items():
            scores = rows[:, score]
            is_numbered = width != 7 or not box or is_whole(rows[:, 0])
            is_sound = _is_score(scores) and (scores > 0).any() and is_whole(rows[:, label])
            # Counts of anything are whole numbers too.
            if is_sound and is_numbered and rows[scores > 0, box + 2 : box + 4].min() >= -ROUNDING:
                has_angle = width == 7 and not box
                yield reading(
                    f"it gives a list of objects in the order of {maker}",
                    name="detection",
                    boxes=f"{output.name}[{box}:{box + 4}]",
                    scores=f"{output.name}[{score}]",
                    classes=f"{output.name}[{label}]",
                    oriented=has_angle or None,
                    max_iou=1.0,
                )


def joined_head(observed: Observed) -> Iterator[Reading]:
    """A raw YOLO head: a box and its scores for each anchor, then any masks or key points."""
    for output in (each for each in observed.outputs if len(each.shape) in (2, 3)):
        first, second = output.shape[-2:]
        grids = [_anchors(observed, size) for size in (first, second)]
        transposed = bool(grids[1]) if bool(grids[0]) != bool(grids[1]) else first < second
        anchors, width = (second, first) if transposed else (first, second)
        is_named = "detection" in (observed.known.name, observed.data and observed.data.task)
        if width < 5 or not (grids[transposed] or anchors >= MIN_ANCHORS or is_named):
            continue
        table = output.arrays[0].swapaxes(-1, -2) if transposed else output.arrays[0]
        rows = table.reshape(-1, width)
        # Probabilities over time steps, or gains over frequencies, have no columns of another size.
        pieces = [each.size for each in output.tensor.origin.pieces] if output.tensor.origin else []
        has_sizes = np.median(rows[:, 2:4], axis=0).min() > MAX_FRACTION
        has_boxes = has_sizes or 4 in itertools.accumulate(pieces)
        if output.is_distribution(-1) or not (has_boxes or grids[transposed] or is_named):
            continue
        bounded = len([*itertools.takewhile(_is_score, rows.T[4:])])
        spare = width - 4 - MASK_COEFFICIENTS * _has_masks(observed)
        if (columns := min(bounded, spare)) > 0:
            yield _head(observed, output, rows, columns, spare, transposed, grids[transposed])


def _head(
    observed: Observed,
    output: Output,
    rows: Array,
    columns: int,
    spare: int,
    transposed: bool,
    per_cell: int,
) -> Reading:
    """`columns` lie between 0 and 1, of the `spare` ones that are no box and no mask."""
    known, data = observed.known, observed.data
    classes, counted_in = len(observed.facts.labels) or None, "the model"
    if data and data.classes:
        classes, counted_in = data.classes, data.counted_in
    looks_v5 = columns > 1 and _has_objectness(rows[:, 4 : 4 + columns])
    # YOLOv5 and v7 have three anchors in each cell. YOLOv8 has one, and puts the anchors last.
    by_shape = True if per_cell == 3 else False if transposed else None
    is_counted = bool(classes)
    if not classes:
        has_objectness = columns > 1 and (looks_v5 or bool(by_shape))
        classes = columns - has_objectness
    elif classes == len(observed.facts.labels) and known.oriented is not None and transposed:
        # Ultralytics' own export: an angle or key points after the classes may be small too.
        has_objectness, columns = False, min(columns, classes)
    else:
        has_objectness = columns == classes + 1
    # One class too many in the data looks like a YOLOv8 head.
    is_contradicted = by_shape is None and looks_v5 and not has_objectness
    is_contradicted |= by_shape is (not has_objectness)
    if is_counted and (is_contradicted or columns != classes + has_objectness):
        doubt = (
            f"its output, {[*output.shape]}, does not fit a YOLO head for the {classes} classes "
            f"of {counted_in}; if the model has others, name them with --labels"
        )
        return reading("it gives a box and scores for each anchor", doubt, name="detection")
    start = 4 + has_objectness
    return reading(
        f"it has a YOLO{'v5' if has_objectness else 'v8'} head",
        name="detection",
        boxes=f"{output.name}[0:4]",
        objectness=f"{output.name}[4]" if has_objectness else None,
        scores=f"{output.name}[{start}:{start + classes}]",
        transposed=transposed,
        oriented=spare == columns + 1 or None,
        max_iou=V5_IOU if has_objectness else V8_IOU,
    )


def separate_heads(observed: Observed) -> Iterator[Reading]:
    """Boxes and scores for the same anchors or queries, as raw SSD, BlazeFace and DETR give."""
    least = 1 if observed.known.name or observed.data else MIN_ANCHORS
    heads = [o for o in observed.outputs if len(o.shape) in (2, 3) and o.shape[-2] >= least]
    pairs = [
        (boxes, scores)
        for boxes, scores in itertools.permutations(heads, 2)
        if boxes.shape[:-1] == scores.shape[:-1] and 4 <= boxes.shape[-1] <= MAX_BOX_VALUES
        if boxes.shape[-1] == 4 or scores.shape[-1] == 1
    ]
    # Key points beside the boxes have the same shape as scores would.
    plain = [pair for pair in pairs if pair[0].shape[-1] == 4] or pairs
    # So have the scores of four classes.
    named = [(b, s) for b, s in plain if b.is_named(BOX_WORDS) or s.is_distribution(-1)]
    for boxes, scores in named if len(named) == 1 else _by_scores(plain):
        if not (found := _activation(scores)):
            continue
        # DETR's queries are few, its boxes are fractions, and it gives logits.
        is_query = boxes.shape[-2] <= MAX_LIST_ROWS and boxes.is_bounded and found[0] != "none"
        yield reading(
            f"it gives a box and scores for each {'query' if is_query else 'anchor'}",
            name="detection",
            boxes=boxes.name if boxes.shape[-1] == 4 else f"{boxes.name}[0:4]",
            scores=scores.name,
            activation=found[0],
            background=found[1],
            box_format="cxcywh" if is_query else None,
            max_iou=1.0 if is_query else SSD_IOU,
        )


def _by_scores(pairs: list[tuple[Output, Output]]) -> list[tuple[Output, Output]]:
    found = [
        (b, s) for b, s in pairs if s.is_named(SCORE_WORDS) or (s.is_bounded and s.shape != b.shape)
    ]
    return found or pairs


def levels(observed: Observed) -> Iterator[Reading]:
    """Heads for each level of a pyramid, as PicoDet, SCRFD and YuNet give them."""
    if not observed.image_shape:
        return
    cells = {_cells(observed.image_shape, [stride]) for stride in (4, 8, 16, 32, 64, 128)}
    groups: dict[int, list[Output]] = {}
    for output in (each for each in observed.outputs if len(each.shape) in (2, 3, 5)):
        rows = math.prod(output.shape[:-1])
        if any(rows == count * each for count in cells for each in (1, 2, 3)):
            groups.setdefault(rows, []).append(output)
    found = [
        group
        for group in groups.values()
        if len(group[0].shape) == 5 or (group[1:] and any(each.is_bounded for each in group))
    ]
    if found[1:]:
        doubt = "its boxes are offsets from anchors, in an output for each level"
        yield reading("it has heads for several levels of anchors", doubt, name="detection")


def _activation(scores: Output) -> tuple[str, int | None] | None:
    """Return what makes probabilities of them, and the class that means "nothing"."""
    table = np.concatenate([each.reshape(-1, scores.shape[-1]) for each in scores.arrays])
    is_probability, width = is_unit_range(scores.values), table.shape[1]
    # Most anchors hold nothing. A softmax has a class for that, and sigmoids are all low.
    if not is_probability and (width == 1 or np.median(table.max(axis=1)) < 0):
        return "sigmoid", None
    means = (table if is_probability else softmax(table)).mean(axis=0)
    best = int(means.argmax())
    background = best if width > 1 and best in (0, width - 1) and means[best] > 0.5 else None
    if is_probability:
        is_undecided = background is None and scores.is_distribution(-1)
        return None if is_undecided else ("none", background)
    return None if background is None else ("softmax", background)


def _has_objectness(scores: Array) -> bool:
    """YOLOv5, v7 and YOLOX put an objectness first, and score classes as if there were an object.

    So some class is likely on the background too, which is most of any image. YOLOv6's is 1.
    """
    best_class, first = np.median(scores[:, 1:].max(axis=1)), np.median(scores[:, 0])
    return bool(best_class > max(MIN_CONDITIONAL_SCORE, 10 * first) or scores[:, 0].min() >= 1)


def _has_masks(observed: Observed) -> bool:
    """Whether an output holds the prototypes that an instance segmenter's coefficients mix."""
    ends = ((each.shape[-3], each.shape[-1]) for each in observed.outputs if len(each.shape) > 2)
    return bool(observed.outputs[1:]) and any(MASK_COEFFICIENTS in each for each in ends)


def _anchors(observed: Observed, count: int) -> int:
    """Return how many anchors each cell of a usual pyramid has, or 0 if none gives this count."""
    image = observed.image_shape
    cells = {_cells(image, strides) for strides in STRIDES} if image else set()
    return next((each for each in (1, 3) if count in {each * n for n in cells}), 0)


def _cells(image: tuple[int, ...], strides: Sequence[int]) -> int:
    return sum(math.ceil(image[0] / stride) * math.ceil(image[1] / stride) for stride in strides)


def _is_score(values: Array) -> bool:
    return bool(values.size and (np.abs(values - 0.5) <= 0.5 + ROUNDING).all())


def _used(arrays: Sequence[Array], count: Output | None) -> Array:
    ends = [max(0, int(each.sum())) for each in count.arrays] if count else [None] * len(arrays)
    return np.concatenate([each.ravel()[:end] for each, end in zip(arrays, ends, strict=True)])
