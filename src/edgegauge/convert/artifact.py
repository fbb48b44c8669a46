"""A file that a runtime can load, and how its tensors correspond to those of the user's model."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from edgegauge.convert.binding import Binding, BindingError, Channels, bind, pair_by_name
from edgegauge.convert.edits import exposing
from edgegauge.convert.step import Announce, ConversionError, Converter, apply
from edgegauge.formats.facts import Facts, Tensor, WeightPrecision
from edgegauge.formats.shapes import Shape
from edgegauge.formats.weight_precision import weight_precision
from edgegauge.sources.model import Model
from edgegauge.worker.tensors import Sample

# How a file is called: with its inputs in place, or as an application does, from arrays to arrays.
CallStyle = Literal["prepared", "one shape", "any shape"]


@dataclass(frozen=True)
class Artifact:
    model: Model
    # In the order of the file's inputs.
    bindings: tuple[Binding, ...]
    # The user's model's output names to this file's, where that is known before running it.
    output_names: dict[str, str]
    route: tuple[str, ...] = ()
    channels: Channels = None
    # Whether tensors may lie in another layout than in the user's model.
    converted: bool = False
    # Whether the user made it, and may have quantised it.
    foreign: bool = False
    # The tolerance that its quantisation earns, which the file need not show.
    rounding: str | None = None
    # Of the weights in the user's file, which a conversion may store more finely than they are.
    given_weights: WeightPrecision = "fp32"
    call_style: CallStyle = "prepared"

    @property
    def shapes(self) -> dict[str, Shape]:
        return {binding.target.name: binding.shape for binding in self.bindings}

    def translate(self, sample: Sample) -> Sample:
        """Raises BindingError for a sample of other shapes that the file cannot take."""
        bindings = resized(self, {name: values.shape for name, values in sample.items()}).bindings
        return {b.target.name: b.translate(sample[b.source.name]) for b in bindings}

    def translate_stacks(self, stacks: Sample) -> Sample:
        """Of several samples at once, along a first axis."""
        return {b.target.name: b.translate_stack(stacks[b.source.name]) for b in self.bindings}


def as_it_is(
    model: Model, inputs: Sequence[Tensor], call_style: CallStyle = "prepared"
) -> Artifact:
    """`inputs` are the model's own, with their shapes fixed."""
    bindings = tuple(bind(tensor, tensor, None) for tensor in inputs)
    names = {tensor.name: tensor.name for tensor in model.facts.outputs}
    weights = weight_precision(model.facts)
    return Artifact(model, bindings, names, given_weights=weights, call_style=call_style)


def resized(artifact: Artifact, shapes: Mapping[str, Shape]) -> Artifact:
    """Return it for other shapes of the user's model's inputs. Raises BindingError."""
    declared = {tensor.name: tensor.shape for tensor in artifact.model.facts.inputs}

    def rebound(binding: Binding) -> Binding:
        shape = shapes.get(binding.source.name, binding.source.shape)
        if shape == binding.source.shape:
            return binding
        # The target may carry the sizes that were chosen for the file's open dimensions.
        target = replace(binding.target, shape=declared[binding.target.name] or binding.shape)
        return bind(replace(binding.source, shape=shape), target, artifact.channels)

    return dataclasses.replace(artifact, bindings=tuple(map(rebound, artifact.bindings)))


def advance(artifact: Artifact, step: Converter, announce: Announce | None = None) -> Artifact:
    result = apply(step, artifact.model, artifact.shapes, announce)
    channels = step.channels or artifact.channels
    inherit_scales(result.facts, artifact.model.facts)
    try:
        bindings = rebind(artifact, result, channels)
    except BindingError as error:
        raise ConversionError(f"in what {step.name} wrote, {error}") from None
    before, after = artifact.model.facts.outputs, result.facts.outputs
    if step.keeps_order and len(before) == len(after):
        pairs = {old.name: new for old, new in zip(before, after, strict=True)}
    else:
        pairs = pair_by_name(before, after)
    names = {ours: pairs[old].name for ours, old in artifact.output_names.items() if old in pairs}
    converted = artifact.converted or result.facts.format != artifact.model.facts.format
    route = (*artifact.route, step.label)
    return Artifact(
        result,
        bindings,
        names,
        route,
        channels,
        converted,
        artifact.foreign,
        given_weights=artifact.given_weights,
        call_style=artifact.call_style,
    )


def expose(artifact: Artifact, names: Sequence[str], *, cut: bool) -> Artifact:
    """With those inner tensors as outputs, under their own names."""
    facts = artifact.model.facts
    if artifact.model.format.exposes_all:
        outputs = [Tensor(name, "float32", None) for name in names]
        model = dataclasses.replace(artifact.model, facts=replace(facts, outputs=outputs))
    else:
        model = apply(exposing(facts.format, names, cut=cut), artifact.model, artifact.shapes)
    own_names = {tensor.name: tensor.name for tensor in model.facts.outputs}
    return dataclasses.replace(artifact, model=model, output_names=own_names)


def inherit_scales(facts: Facts, origin: Facts) -> None:
    """ONNX and MNN files have integer inputs and outputs without saying what a step is worth."""
    for ours, theirs in ((facts.inputs, origin.inputs), (facts.outputs, origin.outputs)):
        pairs = pair_by_name(ours, theirs)
        if len(ours) == len(theirs) == 1:
            pairs = {ours[0].name: theirs[0]}
        for index, tensor in enumerate(ours):
            old = pairs.get(tensor.name)
            if old and not tensor.quantization and tensor.dtype in (old.dtype, "unknown"):
                ours[index] = replace(tensor, quantization=old.quantization)


def twin(artifact: Artifact, other: Model) -> Artifact:
    """Another file that the user says is the same model, bound to the same inputs."""
    pairs = pair_by_name(artifact.model.facts.outputs, other.facts.outputs)
    names = {ours: tensor.name for ours, tensor in pairs.items()}
    weights = weight_precision(other.facts)
    return Artifact(
        other,
        rebind(artifact, other, None),
        names,
        converted=True,
        given_weights=weights,
        call_style=artifact.call_style,
    )


def rebind(artifact: Artifact, model: Model, channels: Channels) -> tuple[Binding, ...]:
    """Inputs are paired by name, and those that were renamed by their order."""
    old, new = artifact.bindings, model.facts.inputs
    by_name = pair_by_name([binding.target for binding in old], new)
    named = {by_name[b.target.name].name: b for b in old if b.target.name in by_name}
    left = [binding for binding in old if binding.target.name not in by_name]
    unnamed = [tensor for tensor in new if tensor.name not in named]
    if unnamed and len(unnamed) != len(left):
        raise BindingError(f"the number of inputs is {len(new)}, where it should be {len(old)}")
    named |= {tensor.name: binding for tensor, binding in zip(unnamed, left, strict=False)}
    return tuple(_carry_over(named[tensor.name], tensor, channels) for tensor in new)


def _carry_over(previous: Binding, tensor: Tensor, channels: Channels) -> Binding:
    if tensor.shape is None:
        tensor = replace(tensor, shape=previous.shape)
    return bind(previous.source, tensor, channels)
