"""Finds the first operator whose output leaves the reference.

Inner tensors become outputs of a copy of the model, which then takes the candidate's own route.
"""

from bisect import bisect_left
from dataclasses import replace

import msgspec
import numpy as np

from edgegauge import limits
from edgegauge.check import input_selection
from edgegauge.check.compare import compare_outputs
from edgegauge.check.expected import ExpectedOutputs, quantization_steps
from edgegauge.check.matching import match_outputs
from edgegauge.check.parts import Part
from edgegauge.check.probe import probing
from edgegauge.convert.artifact import Artifact, advance, expose
from edgegauge.convert.binding import pair_by_name
from edgegauge.convert.step import ConversionError
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import host_session
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.formats.facts import Tensor
from edgegauge.formats.graph import Operator
from edgegauge.record.profile import Divergence, LayerError
from edgegauge.runners.failure import CandidateError, ModelDeclinedError, from_conversion
from edgegauge.sources.graph import operators_of

DITHERS = 3
ALL_AT_ONCE = "Every tensor was made an output, which stops operators from being fused."
BY_CUTTING = (
    "With every tensor an output the fault vanished, so it lies in fused or reordered operators. "
    "The model was cut after one operator at a time instead."
)


class UntraceableError(Exception):
    pass


class DivergenceFinder:
    def __init__(self, workload: TensorWorkload, checked: CheckedCandidate) -> None:
        self._session, self._model, self._checked = workload.session, workload.model, checked
        self._conversions, self._reference = workload.conversions, workload.reference

    def find(self) -> Divergence:
        try:
            return self._find()
        except UntraceableError as error:
            return Divergence(reason=str(error))
        except ConversionError as error:
            cause = from_conversion(error, self._model.facts).reason
        except CandidateError as error:
            cause = error.reason
        return Divergence(reason=f"with its inner tensors as outputs, {cause}")

    def _find(self) -> Divergence:
        if not self._reference.runner:
            raise UntraceableError(
                "--expect holds no inner tensors; pass --reference SOURCE_MODEL in its place"
            )
        self._ours = (
            self._conversions.repaired() if self._checked.route else self._conversions.original()
        )
        self._theirs = self._reference.runner.setup.artifact
        self._operators, theirs = (_computed(artifact) for artifact in (self._ours, self._theirs))
        pairs = pair_by_name(
            *([Tensor(name, "", None) for name in side] for side in (self._operators, theirs))
        )
        self._their_names = {name: pairs[name].name for name in self._operators if name in pairs}
        names, outputs = list(self._their_names), {t.name for t in self._ours.model.facts.outputs}
        layers = (
            self._compare(names) if {*names} - outputs or len(self._operators) == len(names) else []
        )
        if not layers:
            raise UntraceableError(
                "none of its inner tensors has a name that the reference has too. Give the source "
                "model in place of the converted file, and edgegauge converts it with its names"
            )
        found = Divergence(
            method=ALL_AT_ONCE, layers=layers, unmatched=len(self._operators) - len(layers)
        )
        if not any(layer.problem for layer in layers) and self._ours.model.format.expose:
            found.method = BY_CUTTING
            found.layers = self._bisect([layer.tensor for layer in layers])
        found.first = next((layer for layer in found.layers if layer.problem), None)
        if not found.first:
            found.reason = "no single tensor leaves the reference, on the input that was worst"
        return found

    def _bisect(self, names: list[str]) -> list[LayerError]:
        layers: list[LayerError] = []

        def is_wrong(name: str) -> bool:
            try:
                found = self._compare([name], cut=True)
            except ModelDeclinedError:
                # Nothing up to there runs on the backend.
                return False
            layers.extend(found)
            return any(layer.problem for layer in found)

        bisect_left(names, True, key=is_wrong)
        return sorted(layers, key=lambda layer: layer.position)

    def _compare(self, names: list[str], *, cut: bool = False) -> list[LayerError]:
        reference, checked = self._reference, self._checked
        assert checked.setup and checked.output_check and reference.runner
        sample, theirs = reference.samples[checked.output_check.worst_sample], self._their_names
        artifact = expose(self._ours, names, cut=cut)
        steps = quantization_steps(artifact.model.facts)
        for step in checked.steps:
            artifact = advance(artifact, step)
        setup = replace(checked.setup, artifact=artifact)
        with probing(self._session.pool, setup, sample, reference.steps) as probe:
            (actual,) = probe.outputs([sample])
        exposed = expose(self._theirs, [theirs[name] for name in names], cut=cut)
        setup = replace(reference.runner.setup, artifact=exposed)
        tensors = self._model.fixed.tensors
        with (
            host_session(self._session) as host,
            probing(host.pool, setup, sample, reference.steps) as probe,
        ):
            # Inner tensors are no sorted lists, whatever the model ends in.
            facts = msgspec.structs.replace(exposed.model.facts, selection=None)
            (expected,) = probe.outputs([sample])
            search = input_selection.Search(input_selection.Runner(probe), tensors, facts, 0)
            noise = search.full_noise([sample], [expected], [*map(Part, expected)], DITHERS)
        layers, their_steps = [], quantization_steps(exposed.model.facts)
        for name in names:
            here, there = artifact.output_names.get(name, ""), theirs[name]
            if here not in actual or there not in expected:
                continue
            wanted, converted = {there: expected[there]}, artifact.converted or reference.foreign
            match = match_outputs([wanted], [actual], {there: here}, converted=converted)[there]
            tolerance = self._model.options.tolerance
            finding = compare_outputs(
                ExpectedOutputs([wanted], noise, None, tolerance, [Part(there)]),
                [{there: match.arrange(actual[here], np.shape(expected[there]))}],
                checked.output_check.arithmetic,
                {there: max(steps.get(name, 0), their_steps.get(there, 0))},
                scan_channels=False,
            )
            position, operator = self._operators[name]
            layers.append(
                LayerError(
                    position=position,
                    type=operator.type,
                    tensor=name,
                    error=finding.error,
                    tolerance=finding.tolerance,
                    problem=finding.problem,
                )
            )
        return layers


def _computed(artifact: Artifact) -> dict[str, tuple[int, Operator]]:
    """Each first output that depends on an input, with its operator's position and the operator."""
    facts = artifact.model.facts
    if not (artifact.model.format.expose or artifact.model.format.exposes_all):
        raise UntraceableError(
            f"the inner tensors of a file in {facts.format}'s format cannot be read. Give its "
            ".tflite or .onnx source, and edgegauge converts it with them"
        )
    live, found, values = {tensor.name for tensor in facts.inputs}, {}, 0
    for position, operator in enumerate(operators_of(artifact.model, artifact.shapes)):
        if operator.outputs and live & {*operator.inputs}:
            live.update(operator.outputs)
            found[operator.outputs[0]] = position, operator
            values += sum(int(np.prod(shape)) for shape in operator.output_shapes[:1])
    if 4 * values > limits.TENSOR_BYTES:
        limit = limits.describe_bytes(limits.TENSOR_BYTES)
        raise UntraceableError(f"its inner tensors take more than {limit}; use a smaller --shape")
    return found
