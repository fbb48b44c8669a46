"""The example's `decode`, from the outputs to the answer of the contract's task."""

from edgegauge.contract.exported import FILE
from edgegauge.contract.outputs import detector
from edgegauge.exporting.example.script import Script
from edgegauge.exporting.example.tensors import source_inputs, source_outputs
from edgegauge.formats.contract import Contract, TaskMeaning
from edgegauge.record.export import ImageSteps, RowFile, Usage

# The usual threshold of an application. Scoring a detector keeps far weaker boxes.
MIN_SCORE = 0.25


def why_tensors(contract: Contract, usage: Usage, file: RowFile) -> str | None:
    """Say why the example returns tensors in place of an answer, if it must."""
    task, outputs = contract.task, source_outputs(file)
    if task.name in (None, "none"):
        return "the task is unknown (name it with --task or --contract)"
    if contract.doubt:
        return contract.doubt
    if task.name == "detection":
        return _why_no_objects(task, usage, file)
    if task.output not in outputs:
        return "the output with the answer was not checked"
    if task.name == "embedding" and len(outputs[task.output].shape) == 3:
        return (
            f"{task.output!r} has a vector for each position. Their mean was scored, so pool them "
            "as the model's makers say"
        )
    if task.name not in ("classification", "sequence"):
        return f"the {task.name} is the output {task.output!r} itself"
    if not task.decoding:
        return "its decoding is unknown (state it with --contract)"
    if task.name == "sequence" and task.decoding == "threshold":
        return f"{task.output!r} holds a yes or no for each position"
    return None


def _why_no_objects(task: TaskMeaning, usage: Usage, file: RowFile) -> str | None:
    if task.oriented:
        return "its boxes have an angle"
    if not (task.boxes and task.scores and task.box_units) or task.box_format in (None, "offsets"):
        return "its boxes cannot be decoded without anchors, which the file does not hold"
    if not isinstance(usage.steps, ImageSteps):
        return "boxes can be placed only in an image"
    tensor = source_inputs(file)[usage.steps.input]
    if len(tensor.shape) == 4 and tensor.shape[0] > 1:
        return "it detects in a batch of several images"
    try:
        detector.Detector(task, source_outputs(file))
    except detector.MisfitError as error:
        return str(error)
    return None


def write_decode(script: Script, task: TaskMeaning, usage: Usage, file: RowFile) -> None:
    if usage.class_names:
        script.constants.append(
            f"NAMES = json.loads((HERE / {FILE!r}).read_bytes())['class_names']"
        )
    else:
        script.constants.append(
            "NAMES = []  # The classes' names, by their numbers, are not known."
        )
    if task.name == "detection":
        script.constants.append(f"MIN_SCORE = {MIN_SCORE}")
        script.define("decode(outputs, size, view, image_size)", _objects(script, task, file))
    else:
        script.define("decode(outputs)", _classes(script, task, usage, file))


def _classes(script: Script, task: TaskMeaning, usage: Usage, file: RowFile) -> list[str]:
    values, shape = f"outputs[{task.output!r}]", source_outputs(file)[str(task.output)].shape
    batch = next(iter(source_inputs(file).values())).shape[:1]
    if task.name == "sequence" and len(shape) > 2 and shape[:1] == batch != (1,):
        values += "[:1]"
    if task.decoding == "labels":
        function = script.copy("describe", "answers")
        return [f"return [{function}(n, NAMES) for n in {values}.ravel()]"]
    axis = task.class_axis or -1
    if task.name == "sequence":
        first = f"classes = {values}.argmax({axis}).ravel()"
        if task.decoding == "ctc":
            function = script.copy("ctc_text", "answers")
            return [first, f"return {function}(classes, NAMES, blank={task.blank or 0})"]
        return [first, f"return [{script.copy('describe', 'answers')}(n, NAMES) for n in classes]"]
    count = shape[axis] if shape else 1
    moved = values if axis == -1 else f"np.moveaxis({values}, {axis}, -1)"
    first = f"scores = {moved}.reshape(-1, {count})[0]"
    if task.decoding == "best":
        return [first, f"return {script.copy('best_classes', 'answers')}(scores, NAMES)"]
    threshold, kind = (0, "logits") if usage.gives_logits else (0.5, "probabilities")
    function = script.copy("yes_or_no", "answers")
    return [first, f"return {function}(scores, NAMES, threshold={threshold})  # of {kind}"]


def _objects(script: Script, task: TaskMeaning, file: RowFile) -> list[str]:
    """The same steps as those of `Detector.read` and `objects_in`."""
    outputs = source_outputs(file)

    def columns(text: str | None, whole: str) -> str:
        """`whole` is the shape for an output that holds nothing else."""
        field = detector.Field.parse(str(text), outputs)
        values = f"outputs[{field.output!r}]"
        if task.transposed and len(outputs[field.output].shape) > 1:
            values += ".swapaxes(-1, -2)"
        if not field.columns:
            return f"{values}.reshape({whole})"
        part = f"[:, {field.columns.start}:{field.columns.stop}]"
        return f"{script.copy('table', 'answers')}({values}){part}"

    box_shape = outputs[detector.Field.parse(str(task.boxes), outputs).output].shape
    width = box_shape[-2 if task.transposed else -1] if box_shape[1:] else 4
    is_wider = width > 4 and task.boxes in outputs
    lines = [
        '"""Each box is left, top, right and bottom, in the pixels of the image."""',
        f"boxes = {columns(task.boxes, f'-1, {width}')}{'[:, :4]' if is_wider else ''}",
        f"scores = {columns(task.scores, '-1, 1' if task.classes else 'len(boxes), -1')}",
    ]
    if task.activation == "softmax":
        lines.append(f"scores = {script.copy('softmax', detector.__name__)}(scores)")
    elif task.activation == "sigmoid":
        lines.append("scores = (1 + np.tanh(scores / 2)) / 2  # the sigmoid")
    if task.background is not None:
        lines.append(f"scores = np.delete(scores, {task.background}, axis=1)  # the background")
    if task.objectness:
        lines.append(f"scores = scores * {columns(task.objectness, '-1, 1')}")
    if task.box_format == "cxcywh":
        lines.append("centres, halves = boxes[:, :2], boxes[:, 2:4] / 2")
        lines.append("boxes = np.hstack([centres - halves, centres + halves])")
    elif task.box_format == "yxyx":
        lines.append("boxes = boxes[:, [1, 0, 3, 2]]")
    if task.count:
        count = f"outputs[{detector.Field.parse(task.count, outputs).output!r}]"
        lines.append(f"scores = scores[: int({count}.ravel()[0])]  # the other rows are not used")
    if task.classes:
        lines.append("rows = np.flatnonzero(scores[:, 0] > MIN_SCORE)")
        lines.append(f"classes = np.rint({columns(task.classes, '-1, 1')}[rows, 0])")
        lines.append("boxes, scores = boxes[rows], scores[rows, 0]")
    else:
        is_one_class = task.activation == "softmax" and task.max_iou == 1
        best = " & (scores == scores.max(axis=1, keepdims=True))" if is_one_class else ""
        test = f"(scores > MIN_SCORE){best}" if best else "scores > MIN_SCORE"
        lines.append(f"rows, classes = np.nonzero({test})")
        lines.append("boxes, scores = boxes[rows], scores[rows, classes]")
        if task.max_iou not in (None, 1):
            function = script.copy("suppress_overlaps", "answers")
            lines.append(f"kept = {function}(boxes, scores, classes, max_iou={task.max_iou})")
            lines.append("boxes, scores, classes = boxes[kept], scores[kept], classes[kept]")
    lines += ["boxes = boxes / np.tile(size, 2)"] if task.box_units == "pixels" else []
    lines.append("left, top, right, bottom = view")
    lines.append(
        "boxes = boxes * np.tile([right - left, bottom - top], 2) + np.tile([left, top], 2)"
    )
    # TensorFlow's boxes are scored as they are.
    lines += [] if task.box_format == "yxyx" else ["boxes = boxes.clip(0, np.tile(image_size, 2))"]
    function = script.copy("list_objects", "answers")
    return [*lines, f"return {function}(boxes, scores, classes, NAMES)"]
