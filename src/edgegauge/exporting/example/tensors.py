"""The example's `infer`: from the source model's tensors to the exported file's, and back."""

from collections.abc import Sequence

from edgegauge.exporting.example.script import Script, dictionary
from edgegauge.formats.facts import Quantization
from edgegauge.record.export import Port, RowFile, SourceTensor


def source_inputs(file: RowFile) -> dict[str, SourceTensor]:
    return {p.source: p.source_tensor for p in file.inputs if p.source and p.source_tensor}


def source_outputs(file: RowFile) -> dict[str, SourceTensor]:
    return {p.source: p.source_tensor for p in file.outputs if p.source and p.source_tensor}


def is_open(file: RowFile, name: str, axis: int) -> bool:
    """Whether the file leaves open what is this axis of the source model's input."""
    port = next(each for each in file.inputs if each.source == name)
    axes, declared = port.source_axes or (), port.declared_shape or ()
    if not axes or len(axes) != len(declared):
        return False
    return isinstance(declared[axes.index(axis % len(axes))], str)


def stored(script: Script, real: str, dtype: str, quantization: Quantization | None) -> str:
    """Return an expression for the values that a tensor stores for these real numbers."""
    if "int" not in dtype:
        return f"np.array({real}, {dtype!r}, order='C')"
    scale = f", {quantization.scale!r}, {quantization.zero_point}" if quantization else ""
    return f"{script.copy('quantize', 'tensors')}({real}, {dtype!r}{scale})"


def write_reading(script: Script, file: RowFile) -> None:
    """Write a `prepare` that takes tensors as they are."""
    inputs = source_inputs(file)
    dtypes = ((n, "str" if t.dtype == "string" else repr(t.dtype)) for n, t in inputs.items())
    body = dictionary(f"return {script.copy('read_tensors', 'tensors')}(path, ", dtypes, ")")
    script.define("prepare(path)", body)


def write_infer(script: Script, file: RowFile, order: Sequence[str]) -> None:
    """`order` has the names of the outputs that the runtime's `run` returns."""
    given = ((port.name, _input(script, port)) for port in file.inputs)
    taken = (
        (port.source, _output(script, port, f"results[{order.index(port.name)}]"))
        for port in file.outputs
        if port.source
    )
    about = '"""Take and return tensors in the names and layouts of the original model."""'
    script.define(
        "infer(inputs)",
        [about, *dictionary("results = run(", given, ")"), *dictionary("return ", taken)],
    )


def _input(script: Script, port: Port) -> str:
    """The same steps as those of `Binding.translate`."""
    source, axes = port.source_tensor, port.source_axes or ()
    assert source
    values = f"inputs[{port.source!r}]"
    if [*axes] != sorted(axes):
        values += f".transpose{axes}.copy()"
    if len(axes) != len(port.shape):
        values += f".reshape({[*port.shape]})"
    are_integers = "int" in source.dtype and "int" in port.dtype
    if are_integers and not (source.quantization and port.quantization):
        return values if source.dtype == port.dtype else f"{values}.astype({port.dtype!r})"
    if source.dtype == port.dtype and (
        not are_integers or source.quantization == port.quantization
    ):
        return values
    real = _real(script, values, source.dtype, source.quantization)
    return stored(script, real, port.dtype, port.quantization)


def _output(script: Script, port: Port, values: str) -> str:
    axes, shape = port.source_axes or (), port.shape
    values = _real(script, values, port.dtype, port.quantization)
    if [*axes] != sorted(axes) and len(axes) == len(shape):
        values += f".transpose{tuple(axes.index(axis) for axis in range(len(axes)))}"
        shape = tuple(shape[axes.index(axis)] for axis in range(len(axes)))
    wanted = port.source_tensor.shape if port.source_tensor else shape
    if wanted == (1, *shape):
        return f"{values}[None]"
    # A list may have another length than the reference's, which is no change of layout.
    is_same_but_for_ones = [n for n in wanted if n != 1] == [n for n in shape if n != 1]
    return f"{values}.reshape({[*wanted]})" if is_same_but_for_ones and wanted != shape else values


def _real(script: Script, values: str, dtype: str, quantization: Quantization | None) -> str:
    if not quantization or "int" not in dtype:
        return values
    function = script.copy("dequantize", "tensors")
    return f"{function}({values}, {quantization.scale!r}, {quantization.zero_point})"
