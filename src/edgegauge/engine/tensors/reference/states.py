"""Gives a stream's frames their true states, by running the reference over them in order."""

import time
from collections.abc import Sequence

import numpy as np

from edgegauge import limits
from edgegauge.check.probe import Probe, comparable, probing
from edgegauge.check.spool import LazySamples, Spool
from edgegauge.check.streams import ReferenceStream, StateError, StateFeedback
from edgegauge.convert.artifact import Artifact
from edgegauge.data.streams import Stream
from edgegauge.engine.session import TargetSession
from edgegauge.engine.tensors.conversions import ConversionCache
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference.runners import reference_runners
from edgegauge.envs.host_lock import heavy_work
from edgegauge.errors import InputError
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.targets.connection import connect
from edgegauge.targets.local import LocalTarget
from edgegauge.worker.tensors import Sample


def run_reference_stream(
    model: ModelUnderTest,
    frames: Sequence[Sample],
    stream: Stream,
    session: TargetSession,
    artifact: Artifact,
    candidates: Sequence[Candidate] = (),
) -> ReferenceStream | None:
    """Return None if no runtime of the host can run it. A slow model gets its first frames."""
    seconds = max(limits.STREAM_SECONDS, session.timing.time or 0)
    runners = reference_runners(session, artifact, candidates)
    for runner in runners.plainest_first(slow_kernels_last=True):
        try:
            with probing(session.pool, runner.setup, frames[0], None) as probe:
                return _run(probe, model, frames, stream, time.monotonic() + seconds)
        except StateError as error:
            raise InputError(
                f"its state cannot be fed back, since {error.reason}. Correct `fed_by` in "
                '--contract, or give that input kind = "numbers" there.'
            ) from None
        except CandidateError:
            continue
    return None


def with_true_states(
    model: ModelUnderTest, frames: Sequence[Sample], stream: Stream
) -> list[Sample]:
    """Return as many frames as fit in memory, outside any session. Raises InputError."""
    most = limits.SAMPLE_SET_BYTES // max(1, sum(each.nbytes for each in frames[0].values()))
    try:
        artifact = ConversionCache(model).reference_file()
    except CandidateError as error:
        raise InputError(f"its states cannot be computed: {error.reason}.") from None
    with heavy_work(), connect(LocalTarget()) as connection:
        session = TargetSession(connection)
        ran = run_reference_stream(model, frames[: max(1, most)], stream, session, artifact)
    if not ran:
        raise InputError("no runtime here can run the model, to compute its states. Try `run`.")
    return list(ran.frames)


def describe_state(model: ModelUnderTest, name: str, ran: ReferenceStream | None) -> str:
    assert model.stream and model.supplied
    if not ran:
        return "zeros in every call, since no reference can run the stream"
    count = len(ran.frames)
    text = f'zeros at the start, then fed by "{model.stream.fed_by[name]}"'
    if count < len(model.user_samples):
        return f"{text} over the first {count} frames only (a longer --time may allow more)"
    if model.supplied.is_cut:
        return f"{text} over the first {count} frames, which is the limit"
    return f"{text} over {count} frames" if count > 1 else "zeros, as at the start of a stream"


def spread_over(count: int) -> list[int]:
    """Return the frames that are checked one by one, and timed."""
    places = np.linspace(0, count - 1, min(count, limits.USER_SAMPLES))
    return [round(place) for place in places.tolist()]


def _run(
    probe: Probe, model: ModelUnderTest, frames: Sequence[Sample], stream: Stream, deadline: float
) -> ReferenceStream:
    spool, inputs, outputs, size = Spool(), [], [], 0
    for sample, stored in StateFeedback(probe, stream, {}).run(frames):
        real = comparable({name: stored[name] for name in model.counted_outputs}, probe.setup)
        inputs.append(spool.put(sample))
        outputs.append(spool.put(real))
        size += sum(values.nbytes for values in (*sample.values(), *real.values()))
        if time.monotonic() > deadline or size > limits.OUTPUT_SET_BYTES:
            break
    return ReferenceStream(
        stream,
        LazySamples(len(inputs), lambda index: inputs[index]()),
        LazySamples(len(outputs), lambda index: outputs[index]()),
    )
