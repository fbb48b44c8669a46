"""The example's `prepare` for a sentence."""

from edgegauge.contract.exported import TOKENIZER
from edgegauge.exporting.example.script import Script, dictionary
from edgegauge.exporting.example.tensors import is_open, source_inputs
from edgegauge.record.export import RowFile, StringSteps, TokenSteps

ROWS = {
    "ids": "tokens.ids",
    "mask": "tokens.attention_mask",
    "type_ids": "tokens.type_ids",
    "positions": "range(len(tokens))",
}


def takes_any_length(steps: TokenSteps, file: RowFile) -> bool:
    is_allowed = steps.any_length or file.any_shape
    return is_allowed and all(is_open(file, name, -1) for name in steps.fields)


def token_count(steps: TokenSteps, file: RowFile) -> int:
    """Return the length at which the row was measured."""
    return source_inputs(file)[next(iter(steps.fields))].shape[-1]


def write_tokens(script: Script, steps: TokenSteps, file: RowFile, *, any_length: bool) -> None:
    length = token_count(steps, file)
    most = min(length, steps.max_tokens) if steps.any_length else length
    padding = f"enable_padding(length={length}, pad_id={steps.pad_token})"
    if any_length:
        most, padding = steps.max_tokens, "no_padding()"
    else:
        script.notes.append(
            f"Each text is cut or padded to {length} tokens. For another length, measure again "
            "with --shape or --dim, if the model allows it."
        )
    script.require("sys")
    script.require("tokenizers", "Tokenizer")
    script.constants += [
        f"TOKENIZER = Tokenizer.from_file(str(HERE / {TOKENIZER!r}))",
        f"TOKENIZER.enable_truncation({most})",
        f"TOKENIZER.{padding}",
    ]
    inputs, rows = source_inputs(file), []
    for name, field in steps.fields.items():
        row, batch = ROWS[field], inputs[name].shape[:-1]
        for size in reversed(batch):
            row = f"[{row}]" if size == 1 else f"[{row}] * {size}"
        rows.append((name, f"np.array({row}, {inputs[name].dtype!r})"))
    script.define(
        "prepare(text, second_text=None)",
        [
            "tokens = TOKENIZER.encode(text, second_text)",
            "if tokens.overflowing:",
            f"    print('warning: only the first {most} tokens are used', file=sys.stderr)",
            *dictionary("return ", rows),
        ],
    )


def write_strings(script: Script, steps: StringSteps, file: RowFile) -> None:
    inputs = source_inputs(file)
    filled = (
        (name, f"np.full({[*inputs[name].shape]}, texts[{index}])")
        for index, name in enumerate(steps.inputs)
    )
    script.define("prepare(*texts)", dictionary("return ", filled))
