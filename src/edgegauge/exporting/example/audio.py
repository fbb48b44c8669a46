"""The example's `prepare` for a recording, which yields the inputs of each call."""

from edgegauge.data.audio import features
from edgegauge.data.audio.encoder import MIN_VARIANCE
from edgegauge.exporting.example.script import Script, dictionary
from edgegauge.exporting.example.tensors import is_open, source_inputs, stored
from edgegauge.record.export import AudioSteps, RowFile


def takes_any_length(steps: AudioSteps, file: RowFile) -> bool:
    names = (steps.input, *steps.masks)
    return steps.any_length and all(is_open(file, name, steps.time_axis) for name in names)


def window_seconds(steps: AudioSteps, file: RowFile) -> float:
    """Return how much new sound each call takes."""
    rows = source_inputs(file)[steps.input].shape[steps.time_axis] - steps.context
    return rows / (steps.sample_rate if steps.bands_axis is None else features.ROWS_A_SECOND)


def write_prepare(script: Script, steps: AudioSteps, file: RowFile, *, any_length: bool) -> None:
    tensor, rate = source_inputs(file)[steps.input], steps.sample_rate
    if steps.is_rate_assumed:
        script.notes.append(
            f"Nothing stated the model's sample rate, so it is that of the measured recordings, "
            f"{rate} Hz. If that is wrong, measure again with --sample-rate."
        )
    body = [f"rows = {script.copy('read_sound', 'audio')}(path, {rate})"]
    if steps.features == "kaldi" and steps.bands_axis is not None:
        function = script.copy("kaldi_fbank", features.__name__)
        body.append(f"rows = {function}(rows, {rate}, {tensor.shape[steps.bands_axis]})")
    if steps.normalize:
        body.append(f"rows = (rows - rows.mean(0)) / np.sqrt(rows.var(0) + {MIN_VARIANCE})")
    used = "used" if steps.masks or steps.counts else "_"
    if any_length:
        body += ["used = len(rows)"] if steps.counts else []
        body += _one_call(script, steps, file, "rows", any_length)
    else:
        script.notes.append(
            f"A recording is cut into windows of {window_seconds(steps, file):.3g} s, each with "
            "its own answer. The last is padded with zeros."
        )
        span = features.WHISPER_STEP if steps.features == "whisper" else 1
        sizes = [tensor.shape[steps.time_axis], *filter(None, [steps.context])]
        call = f"{script.copy('windows', 'audio')}(rows, {', '.join(str(n * span) for n in sizes)})"
        inner = [f"used = -(-used // {span})"] if span > 1 and used != "_" else []
        inner += _one_call(script, steps, file, "window", any_length)
        body += [f"for window, {used} in {call}:", *(f"    {line}" for line in inner)]
    script.define("prepare(path)", body)


def _one_call(
    script: Script, steps: AudioSteps, file: RowFile, rows: str, any_length: bool
) -> list[str]:
    inputs, time, bands = source_inputs(file), steps.time_axis, steps.bands_axis
    tensor, lines = inputs[steps.input], []
    if steps.features == "whisper" and bands is not None:
        function = script.copy("whisper_log_mel", features.__name__)
        lines.append(f"{rows} = {function}({rows}, {tensor.shape[bands]})")
    if tensor.dtype == "int16" and not tensor.quantization and bands is None:
        lines.append(f"{rows} = {rows} * 2**15")
    sizes = [(-1 if any_length and axis == time else n) for axis, n in enumerate(tensor.shape)]
    lean = [n if axis in (time, bands) else 1 for axis, n in enumerate(sizes)]
    values = f"{rows}{'.T' if bands is not None and bands < time else ''}.reshape({lean})"
    if lean != sizes:
        values = f"np.tile({values}, {[n // each for n, each in zip(sizes, lean, strict=True)]})"
    lines.append(f"sound = {values}")
    entries = [(steps.input, stored(script, "sound", tensor.dtype, tensor.quantization))]
    for name in steps.masks:
        along = [-1 if axis == time else 1 for axis in range(len(sizes))]
        kept = "1" if any_length else f"np.arange({sizes[time]}).reshape({along}) < used"
        entries.append((name, f"np.full(sound.shape, {kept}, {inputs[name].dtype!r})"))
    told = dict.fromkeys(filter(None, [steps.rate_input]), str(steps.sample_rate))
    for name, value in (dict.fromkeys(steps.counts, "used") | told).items():
        entries.append((name, f"np.full({[*inputs[name].shape]}, {value}, {inputs[name].dtype!r})"))
    return [*lines, *dictionary("yield ", entries)]
