"""What a record keeps of the file that a row ran, so that the row can be exported."""

from edgegauge.check.output_check import OutputCheck
from edgegauge.convert.binding import Binding
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.envs.hashing import sha256_of
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.record.export import Port, RowFile, SourceTensor, StoredFile, path_text
from edgegauge.sources.model import Model
from edgegauge.worker.tensors import Array


def describe_file(model: ModelUnderTest, checked: CheckedCandidate) -> RowFile | None:
    """None unless the candidate passed the check, on real weights."""
    setup, output_check = checked.setup, checked.output_check
    if not (setup and output_check and model.facts.has_weights) or checked.error:
        return None
    artifact = setup.artifact
    facts = artifact.model.facts
    try:
        files = _files_of(artifact.model)
        path = checked.compiled
        compiled = StoredFile(path_text(path), sha256_of(path)) if path else None
    except OSError:
        return None
    return RowFile(
        files=files,
        compiled=compiled,
        format=facts.format,
        signature=facts.signature if facts.signatures[1:] else None,
        variant=checked.variant,
        inputs=[_input(binding, facts, model.facts) for binding in artifact.bindings],
        outputs=_outputs(facts, output_check),
        backend=setup.backend.name,
        threads=setup.threads,
        cores=[*setup.cores],
        options=dict(setup.options),
        any_shape=artifact.call_style == "any shape",
    )


def _files_of(model: Model) -> list[StoredFile]:
    """The hashes are those from before the measurement, where the model has them."""
    known, files = dict(model.digests), []
    for location in (None, *model.companions):
        path = model.path.parent / location if location else model.path
        files.append(StoredFile(path_text(path), known.get(path) or sha256_of(path), location))
    return files


def _input(binding: Binding, facts: Facts, source_facts: Facts) -> Port:
    source, target = binding.source, binding.target
    own = SourceTensor(
        dtype=source.dtype,
        shape=tuple(map(int, source.shape or ())),
        declared_shape=_declared(source, source_facts).shape,
        layout=source.layout,
        quantization=source.quantization,
    )
    return Port(
        name=target.name,
        dtype=target.dtype,
        shape=binding.shape,
        declared_shape=_declared(target, facts).shape,
        layout=binding.layout,
        quantization=target.quantization,
        source=source.name,
        source_axes=binding.axes,
        source_tensor=own,
    )


def _declared(tensor: Tensor, facts: Facts) -> Tensor:
    return next((each for each in facts.inputs if each.name == tensor.name), tensor)


def _outputs(facts: Facts, output_check: OutputCheck) -> list[Port]:
    stored, ports = output_check.stored_outputs, []
    sources = {match.name: (name, match.axes) for name, match in output_check.matches.items()}
    arranged = output_check.outputs[0] if sources else {}
    for tensor in (each for each in facts.outputs if each.name in stored):
        source, axes = sources.get(tensor.name, (None, ()))
        values = stored[tensor.name]
        port = Port(
            name=tensor.name,
            dtype=_dtype(values),
            shape=values.shape,
            declared_shape=tensor.shape,
            quantization=tensor.quantization,
            source=source,
            source_axes=tuple(sorted(range(len(axes)), key=axes.__getitem__)) or None,
        )
        if source is not None:
            is_scaled = tensor.quantization and "int" in port.dtype
            dtype = "float32" if is_scaled else port.dtype
            port.source_tensor = SourceTensor(dtype=dtype, shape=arranged[source].shape)
        ports.append(port)
    return ports


def _dtype(values: Array) -> str:
    return "string" if values.dtype == "O" else values.dtype.name
