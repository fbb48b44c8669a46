"""`validate`: would a challenge accept this model?"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from edgegauge import limits
from edgegauge.accuracy.classification import TOP, class_scores, is_logit, two_classes
from edgegauge.accuracy.objects import objects_in
from edgegauge.commands.challenge.requirements import requirements_of
from edgegauge.commands.challenge.rules import Rules, read_rules
from edgegauge.contract.outputs.detector import Detector
from edgegauge.data.images import DamagedImageError, load_image
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.classes import as_index
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import ModelOptions, PathText
from edgegauge.engine.records import Invocation
from edgegauge.engine.rows import build_result
from edgegauge.engine.runner import each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reading import read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload, tensor_workloads
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Requirement
from edgegauge.record.schema import Validation
from edgegauge.worker.tensors import Sample


@guarded
def validate(
    model: PathText,
    runtimes: str | Sequence[str] = (),
    *,
    rules: PathText,
    image: PathText | None = None,
    label: str | int | None = None,
    labels: PathText | None = None,
    target: str = "local",
    timeout: float = limits.CALL_SECONDS,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
) -> Validation:
    """Lists every requirement of `rules` in the model's `requirements`, met or not.

    With `image` and `label`, that class must be among the five best. `labels` names the classes.
    """
    call = Invocation(Validation, validate, locals())
    if (image is None) != (label is None):
        raise InputError("--image and --label go together. Give both.")
    ruling = read_rules(rules)
    targets, request = parse_request(
        target, runtimes or ruling.runtime or (), 1, None, own_runtime=True
    )
    (read,) = read_models(model, ModelOptions(), progress)
    expected = (
        None if image is None else ExpectedClass(read, ruling, Path(image), str(label), labels)
    )
    call.record.rules = ruling.name
    measure = each_model(partial(_try_model, ruling, expected))
    call.measure(targets, tensor_workloads([read], request), measure)
    return call.conclude()


class ExpectedClass:
    """An image, and the class that a sensible model sees in it."""

    def __init__(
        self,
        model: ModelUnderTest,
        rules: Rules,
        image: Path,
        label: str,
        labels: PathText | None,
    ) -> None:
        self._detects, self._image, self._flaw = rules.task == "detect", image, ""
        self._model, self._label, self._has_file = model, label, bool(labels)
        self._use(ClassNames.of(model.facts.labels, Path(labels) if labels else None))
        if not self._wanted:
            raise InputError(
                f'--label: the model has no class "{label}". Give its index, or the names with '
                "--labels."
            )
        if not image.is_file():
            raise InputError(f"--image: {image} does not exist. Check the path.")
        try:
            tensors = model.fixed.tensors
            model.user_samples = [
                {tensors[0].name: load_image(image, tensors[0], rules.image_preprocessing())}
            ]
        except DamagedImageError as error:
            raise InputError(f"--image: {image} {error}") from None
        except InputError:
            self._flaw = "the model takes no such image"

    def _use(self, names: ClassNames) -> None:
        skip, index = self._detects and names.has_background, as_index(self._label)
        self._given, self._names = names, {n - skip: name for n, name in names.names.items()}
        self._wanted = [n - skip for n in names.find(self._label)] if index is None else [index]

    def judge(self, outputs: Sample) -> Requirement:
        try:
            best = [] if self._flaw else self._best(outputs)
        except InputError as error:
            best, self._flaw = [], str(error)
        expected = f"{self._name(self._wanted[0])} among the best {TOP}"
        found = self._flaw or ", ".join(map(self._name, best))
        return Requirement(
            f"prediction for {self._image.name}", expected, found, bool({*best} & {*self._wanted})
        )

    def _best(self, outputs: Sample) -> list[int]:
        if self._detects:
            task = self._model.contract_for([outputs]).task
            if not task.boxes:
                raise InputError("its outputs hold no boxes with classes and scores")
            # Only the classes count here, so the boxes' unit does not.
            objects = objects_in(Detector(task, outputs), outputs, (1, 1))
            return [round(number) for number in objects[np.argsort(-objects[:, 4])[:TOP], 5]]
        name, values = next(iter(outputs.items()))
        row = class_scores({name: values[None]})
        scores = (row if row.size > 1 else two_classes(row, logit=is_logit(row)))[0]
        names = self._given.without_heading(len(scores))
        if names.names and not names.fit(len(scores)):
            if self._has_file or as_index(self._label) is None:
                raise InputError(names.misfit(len(scores), can_shift=False))
            names = ClassNames({})
        self._use(names)
        # A quantised output has many classes at its floor, which are no prediction.
        return [
            int(n) for n in np.argsort(-scores, kind="stable")[:TOP] if scores[n] > scores.min()
        ]

    def _name(self, number: int) -> str:
        return f"{number} ({self._names[number]})" if number in self._names else str(number)


def _try_model(
    rules: Rules, expected: ExpectedClass | None, workload: TensorWorkload
) -> TensorResult:
    workload.compute_reference()
    # A challenge runs the file as it was sent.
    checked = workload.check_candidates(repair=False)
    result = build_result(workload, checked)
    result.run.requirements = list(requirements_of(rules, workload, checked))
    for used in result.run.inputs if workload.model.user_samples else ():
        used.values = "from --image"
    for each, row in result.rows.items():
        if each.output_check and each.passed:
            row.status, row.reason = "ok", None
            if expected:
                result.run.requirements.append(expected.judge(each.output_check.outputs[0]))
    return result
