"""Puts example.py together. `answer` calls `prepare`, `infer` and `decode`, in that order."""

import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from edgegauge.exporting.example import answers, audio, images, tensors, text
from edgegauge.exporting.example.runtime import NoExampleError, rebuild_setup, write_run
from edgegauge.exporting.example.script import PACKAGES, Script, dictionary
from edgegauge.files.home import Home
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import describe_tensor
from edgegauge.record.export import (
    EXAMPLE,
    AudioSteps,
    ImageSteps,
    RowFile,
    Steps,
    StringSteps,
    TokenSteps,
    Usage,
)
from edgegauge.record.schema import Row
from edgegauge.runtimes.snippets.compose import outputs_of, takes_any_shape
from edgegauge.worker.adapter import Runtime

WIDTH = 100


class Example(NamedTuple):
    code: str
    # Its arguments, e.g. "IMAGE".
    takes: str
    notes: list[str]


def write_example(row: Row, contract: Contract, usage: Usage, stem: str) -> Example:
    """`stem` is that of the model's file beside it. Raises NoExampleError."""
    file, steps, script = row.file, usage.steps, Script()
    assert file
    setup = rebuild_setup(row, file)
    if not tensors.source_outputs(file):
        raise NoExampleError("the row gave no outputs")
    any_shape = takes_any_shape(setup) and _leaves_size_open(steps, file)
    run = write_run(setup, stem, any_shape=any_shape)
    why_tensors = answers.why_tensors(contract, usage, file)
    has_boxes = not why_tensors and contract.task.name == "detection"
    arguments = _write_prepare(script, usage, file, any_shape, has_boxes)
    if any_shape:
        shapes = ", ".join(describe_tensor(port.dtype, port.shape) for port in file.inputs[:1])
        script.notes.append(f"Each input keeps its own size. The row was measured at {shapes}.")
    tensors.write_infer(script, file, outputs_of(setup))
    if why_tensors:
        script.notes.append(f"It returns tensors, since {why_tensors}.")
    else:
        script.require("json")
        answers.write_decode(script, contract.task, usage, file)
    if isinstance(steps, AudioSteps):
        seconds = None if any_shape else audio.window_seconds(steps, file)
        _write_calls(script, steps, file, seconds, decodes=not why_tensors)
    elif has_boxes:
        body = ["inputs, placing = prepare(path)", "return decode(infer(inputs), *placing)"]
        script.define("answer(path)", body)
    else:
        _write_call(script, contract, steps, file, decodes=not why_tensors)
    takes = " ".join(_spelled(name) for name in arguments).upper()
    takes += " [--save OUTPUTS.npz]" if why_tensors else ""
    main = _main(script, arguments, decodes=not why_tensors)
    script.require("pathlib", "Path")
    imports = script.import_lines()
    run = "\n".join(line for line in run.splitlines() if not line or line not in imports)
    packages = script.packages | {
        package for module, package in PACKAGES.items() if f"\nimport {module}" in run
    }
    head = [
        *head_of(row, setup.runtime.declared, packages, takes, script.notes),
        "",
        *imports,
        "",
        "HERE = Path(__file__).parent",
    ]
    blocks = ["\n".join([*head, "", run.replace("\n\ndef ", "\n\n\ndef ")]), *script.blocks(), main]
    return Example("\n\n\n".join(blocks) + "\n", takes, script.notes)


def _leaves_size_open(steps: Steps | None, file: RowFile) -> bool:
    match steps:
        case ImageSteps():
            return images.takes_any_size(steps, file)
        case TokenSteps():
            return text.takes_any_length(steps, file)
        case AudioSteps():
            return audio.takes_any_length(steps, file)
    return file.any_shape


def _write_prepare(
    script: Script, usage: Usage, file: RowFile, any_shape: bool, has_boxes: bool
) -> list[str]:
    """Return the names of its arguments. One that ends in a question mark may be left out."""
    match steps := usage.steps:
        case ImageSteps():
            images.write_prepare(script, steps, file, any_size=any_shape, with_view=has_boxes)
            return ["image"]
        case TokenSteps():
            text.write_tokens(script, steps, file, any_length=any_shape)
            return ["text", "second_text?"]
        case StringSteps():
            text.write_strings(script, steps, file)
            return ["text", *(f"text{n + 1}" for n in range(1, len(steps.inputs)))]
        case AudioSteps():
            audio.write_prepare(script, steps, file, any_length=any_shape)
            return ["recording"]
    script.notes.append(
        f"It takes the original model's tensors in an .npy or .npz, since {usage.why_no_steps}."
    )
    tensors.write_reading(script, file)
    return ["tensors"]


def _write_call(
    script: Script, contract: Contract, steps: Steps | None, file: RowFile, *, decodes: bool
) -> None:
    takes = "*texts" if isinstance(steps, TokenSteps | StringSteps) else "path"
    found = f"infer(prepare({takes}))"
    body = [f"return decode({found})" if decodes else f"return {found}"]
    if decodes and isinstance(steps, TokenSteps) and _is_by_token(contract, steps, file):
        body = [
            "tokens = TOKENIZER.encode(*texts)",
            f"each = zip(tokens.tokens, tokens.attention_mask, decode({found}))",
            "return [{'token': token, **found} for token, is_used, found in each if is_used]",
        ]
    script.define(f"answer({takes})", body)


def _is_by_token(contract: Contract, steps: TokenSteps, file: RowFile) -> bool:
    task = contract.task
    if task.name != "sequence" or task.decoding == "ctc":
        return False
    shape = [*tensors.source_outputs(file)[str(task.output)].shape]
    if task.decoding != "labels":
        del shape[task.class_axis or -1]
    return shape[-1:] == [text.token_count(steps, file)]


def _write_calls(
    script: Script, steps: AudioSteps, file: RowFile, seconds: float | None, *, decodes: bool
) -> None:
    """`seconds` is the step between windows, or None if one call takes the whole recording."""
    if seconds is None:
        found = "infer(next(prepare(path)))"
        script.define("answer(path)", [f"return decode({found})" if decodes else f"return {found}"])
        return
    inputs = tensors.source_inputs(file)

    def states(real: Callable[[str], str]) -> list[str]:
        own = ((name, inputs[name]) for name in steps.states)
        values = ((n, tensors.stored(script, real(n), t.dtype, t.quantization)) for n, t in own)
        return dictionary("states = ", values) if steps.states else []

    loop = [f"outputs = infer({'inputs | states' if steps.states else 'inputs'})"]
    loop += states(lambda name: f"outputs[{steps.states[name]!r}].reshape({[*inputs[name].shape]})")
    if decodes:
        start = f"round(index * {seconds!r}, 4)"
        loop.append(f"found += [{{'start_seconds': {start}, **each}} for each in decode(outputs)]")
        head, result = "for index, inputs in enumerate(prepare(path)):", "found"
    else:
        loop.append("found.append(outputs)")
        head = "for inputs in prepare(path):"
        result = "{name: np.stack([each[name] for each in found]) for name in found[0]}"
    body = ["found = []", *states(lambda name: f"np.zeros({[*inputs[name].shape]})"), head]
    script.define("answer(path)", [*body, *(f"    {line}" for line in loop), f"return {result}"])


def _main(script: Script, arguments: list[str], *, decodes: bool) -> str:
    script.require("argparse")
    lines = ["parser = argparse.ArgumentParser(description=__doc__)"]
    for name in arguments:
        optional = ", nargs='?'" if name.endswith("?") else ""
        lines.append(f"parser.add_argument({name.rstrip('?')!r}{optional})")
    call = f"answer({', '.join('arguments.' + name.rstrip('?') for name in arguments)})"
    if decodes:
        lines += ["arguments = parser.parse_args()", f"for line in {call}:"]
        lines += ["    print(json.dumps(line, ensure_ascii=False))"]
    else:
        lines += [
            "parser.add_argument('--save', metavar='OUTPUTS.npz')",
            "arguments = parser.parse_args()",
            f"tensors = {call}",
            "for name, values in tensors.items():",
            "    print(name, list(values.shape), np.array2string(values, threshold=20))",
            "if arguments.save:",
            "    np.savez(arguments.save, **tensors)",
        ]
    return "\n    ".join(['if __name__ == "__main__":', *lines])


def _unquoted(word: str) -> str:
    return word.strip("'")


def _spelled(argument: str) -> str:
    return f"[{argument[:-1]}]" if argument.endswith("?") else argument


def head_of(
    row: Row, declared: Runtime, packages: set[str], takes: str, notes: list[str]
) -> Iterator[str]:
    """The user's texts are in comments, on one line each, so that none can end the docstring."""
    yield '"""Runs the model in this folder, with the settings that it was measured with."""\n'
    yield f"# pip install {' '.join([declared.package, *sorted(packages, key=_unquoted)])}"
    yield f"# python {EXAMPLE} {takes}\n#"
    version = f" {row.version}" if row.version else ""
    measured = (
        f"Measured with -r {row.candidate} --target {row.target}, on {declared.title}{version}."
    )
    for note in (measured, *notes):
        plain = "".join(c if c.isprintable() else repr(c)[1:-1] for c in Home().hide(note))
        yield from textwrap.wrap(
            plain, WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
        )
