"""Which samples calibrate and which score. None does both."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.accuracy.dataset import CHECKED_SAMPLES, DataFlags, EvalDataset, prepare_datasets
from edgegauge.accuracy.feeders import feeder_for, open_for
from edgegauge.commands.quantize.captured import as_stream, divide_calls
from edgegauge.convert.quantizers.recipe import digest_of
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import Batch, Feeder
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.data.streams import Stream
from edgegauge.engine.options import PathText
from edgegauge.engine.tensors.captured import CapturedInputs
from edgegauge.engine.tensors.captures import OpenedCapture, capture_named
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference.states import with_true_states
from edgegauge.errors import InputError
from edgegauge.record.accuracy import DataUse
from edgegauge.worker.tensors import Sample

MIN_CALIBRATION, MAX_CALIBRATION = 4, 64
# Of a set that must serve both ends, this part calibrates.
CALIBRATING_PART = 4
# A set without labels is held in memory.
MAX_UNLABELLED, MAX_UNLABELLED_BYTES = 512, 512 * limits.MIB
OWN_STATE = "consecutive frames, with each row's own state fed back"
NO_CALIBRATION = "it needs real inputs to calibrate with: pass --calibration or --data"


@dataclass
class Samples:
    calibration: list[Sample] = field(default_factory=list)
    scoring: EvalDataset | None = None
    # Why `calibration` is empty.
    problem: str | None = None
    # Whether those that calibrate and those that score are two sets of the user's.
    are_two_sets: bool = False

    def some_that_score(self) -> list[Sample]:
        if not self.scoring:
            return []
        return _take(self.scoring.feeder, self.scoring.use.samples, MAX_CALIBRATION)


class Pool(NamedTuple):
    """What --calibration holds."""

    samples: list[Sample]
    # What was done to sentences or recordings.
    method: str = ""
    # Set if the samples are consecutive frames, each with the reference's state.
    stream: Stream | None = None


@dataclass
class HeldOutFeeder(Feeder):
    """Goes by content, so that a copy of a calibration sample is left out too."""

    digests: frozenset[bytes] = frozenset()

    def batches(self, size: int, count: int) -> Iterator[Batch]:
        for batch in super().batches(size, count):
            digests = map(digest_of, _samples_in(batch))
            kept = [n for n, digest in enumerate(digests) if digest not in self.digests]
            if kept or batch.unreadable:
                yield Batch(
                    [batch.indices[n] for n in kept],
                    {name: stack[kept] for name, stack in batch.stacks.items()},
                    [batch.views[n] for n in kept if n < len(batch.views)],
                    batch.unreadable,
                    {
                        n: batch.own_shapes[n]
                        for n in (batch.indices[k] for k in kept)
                        if n in batch.own_shapes
                    },
                    batch.own_samples,
                )


@dataclass
class ReadyFeeder(Feeder):
    """Feeds samples that are the model's inputs already."""

    samples: Sequence[Sample] = ()
    stream: Stream | None = None
    held_out: frozenset[int] = frozenset()

    def batches(self, size: int, count: int) -> Iterator[Batch]:
        for start in range(0, count, size):
            chosen = self.samples[start : min(start + size, count)]
            stacks = {name: np.stack([each[name] for each in chosen]) for name in chosen[0]}
            yield Batch(
                range(start, start + len(chosen)),
                stacks,
                stream=self.stream,
                held_out=self.held_out,
            )


def gather_samples(
    model: ModelUnderTest,
    calibration: PathText | None,
    data: PathText | None,
    reading: DataFlags,
    *,
    calibrates: bool,
) -> Samples:
    """Unless some recipe `calibrates`, all the samples score."""
    found, pool, wanted = Samples(), Pool([]), MAX_CALIBRATION if calibrates else 0
    if data is not None:
        found.scoring = prepare_datasets(data, [model], None, **reading)[model]
    path = Path(calibration).expanduser() if calibration is not None else None
    if path and not path.exists():
        raise InputError(f"--calibration: {path} does not exist. Check the path.")
    is_apart = path and (data is None or path.resolve() != Path(data).expanduser().resolve())
    scoring = found.scoring
    found.are_two_sets = bool(is_apart and scoring)
    try:
        captured = model.captured or _captured_in(path, model)
        most = min(MAX_UNLABELLED, reading.get("limit") or MAX_UNLABELLED)
        frames = as_stream(model, captured, most) if captured and not scoring else None
        if captured and not frames:
            part = 1 if scoring else CALIBRATING_PART
            found.calibration, rest = divide_calls(model, captured, most, part, wanted)
            found.scoring = scoring or rest
        elif path and is_apart:
            pool = (
                Pool(frames[0], OWN_STATE, frames[1])
                if frames
                else _read(path, model, scoring, reading)
            )
            size = len(pool.samples)
            count = min(wanted, size if scoring else size // CALIBRATING_PART)
            found.calibration = [pool.samples[n] for n in _spread(size, count)]
        elif scoring:
            if count := min(wanted, scoring.use.samples // CALIBRATING_PART):
                found.calibration = _take(scoring.feeder, scoring.use.samples, count)
        else:
            return Samples(problem=NO_CALIBRATION)
        distinct = len({*map(digest_of, found.calibration)})
        if calibrates and distinct < MIN_CALIBRATION:
            needed = MIN_CALIBRATION * (1 if is_apart and scoring else CALIBRATING_PART)
            raise InputError(
                f"{path or data} has too few different samples. Give at least {needed}."
            )
    except InputError as error:
        cause = str(error).removeprefix("--calibration: ").rstrip(".")
        found.calibration, found.problem = [], f"the calibration set cannot be used: {cause}"
    digests = frozenset(map(digest_of, found.calibration))
    if scoring:
        old = scoring.feeder
        scoring.feeder = HeldOutFeeder(
            old.dataset,
            old.tensors,
            old.preprocessing,
            old.raw_type,
            old.siblings,
            old.encoder,
            digests,
        )
    elif not found.scoring:
        found.scoring = _unlabelled(str(path), model, pool, digests)
    # The check steers the search for sensitive layers, so it keeps off the scoring samples.
    # A replay can check samples of any shape. Another model has one, which its data set has.
    if model.captured or not (path and capture_named(path)):
        checked = found.calibration or model.user_samples or pool.samples
        model.user_samples = checked[:CHECKED_SAMPLES]
    return found


def _captured_in(path: Path | None, model: ModelUnderTest) -> CapturedInputs | None:
    name = capture_named(path) if path else None
    return OpenedCapture(name).inputs_for(model.source, None) if name else None


def _read(
    path: Path, model: ModelUnderTest, scoring: EvalDataset | None, reading: DataFlags
) -> Pool:
    preprocessing = scoring.feeder.preprocessing if scoring else model.options.preprocessing
    sample_bytes = Feeder(Dataset("", 0), model.fixed.tensors, preprocessing).sample_bytes
    most = max(16, min(MAX_UNLABELLED, MAX_UNLABELLED_BYTES // sample_bytes))
    most = MAX_CALIBRATION if scoring else min(most, reading.get("limit") or most)
    if dataset := _as_data_set(path, model, reading.get("label_column")):
        count = 0 if scoring else dataset.count
        feeder = feeder_for(
            model, dataset, preprocessing, reading.get("raw_type"), lengths_from=count
        )
        # Recordings may have made the samples larger.
        most = min(most, max(16, MAX_UNLABELLED_BYTES // feeder.sample_bytes))
        samples = _take(feeder, dataset.count, most)
        steps = [*feeder.methods, feeder.encoder.describe()] if feeder.encoder else []
        return Pool(samples, ", ".join(steps))
    supplied, samples, stream = model.read_samples(
        path, "--calibration", most, preprocessing, sets_lengths=not scoring
    )
    given = [*supplied.names, *(stream.fed_by if stream else ())]
    if missing := [tensor.name for tensor in model.fixed.tensors if tensor.name not in given]:
        raise InputError(
            f'{path} has no values for "{missing[0]}". Pass an .npz with an array for each input.'
        )
    methods = [media.describe(media.names[0]) for media in supplied.media.values()]
    if stream:
        samples = with_true_states(model, samples[: reading.get("limit")], stream)
        methods.append(OWN_STATE)
    return Pool(samples, ", ".join(methods), stream)


def _as_data_set(path: Path, model: ModelUnderTest, label_column: str | None) -> Dataset | None:
    """What is no data set is read as `--input` is, which names its own faults."""
    with contextlib.suppress(InputError):
        open_files = partial(open_dataset, path, None, for_detector=False, is_dense=True)
        dataset = open_for(model, path, label_column, open_files)
        is_stream = any(each.fed_by for each in model.contract.of_kind("state").values())
        return None if is_stream and not dataset.read_stacks else dataset
    return None


def _take(feeder: Feeder, available: int, count: int) -> list[Sample]:
    """Take samples from all over the set, since it may be sorted by class."""
    places, dataset = _spread(available, count), feeder.dataset
    if dataset.paths or dataset.texts:
        dataset = replace(
            dataset,
            names=[dataset.names[n] for n in places],
            paths=[dataset.paths[n] for n in places if dataset.paths],
            texts=[dataset.texts[n] for n in places if dataset.texts],
        )
        feeder = replace(feeder, dataset=dataset)
        available = len(places)
        places = [*range(available)]
    wanted, samples, flaws = set(places), [], dict[int, str]()
    for batch in feeder.batches(max(1, limits.MIB // feeder.sample_bytes), available):
        pairs = zip(batch.indices, _samples_in(batch), strict=True)
        samples += [{k: v.copy() for k, v in each.items()} for n, each in pairs if n in wanted]
        flaws |= batch.unreadable
    if flaws and not samples:
        raise InputError(f"{dataset.name_of(min(flaws))} {flaws[min(flaws)]}")
    return samples


def _spread(available: int, count: int) -> list[int]:
    """Choose at random: where classes take turns, an even stride could meet only one."""
    chosen = np.random.default_rng(0).choice(available, min(count, available), replace=False)
    return sorted(chosen.tolist())


def _samples_in(batch: Batch) -> Iterator[Sample]:
    for n in range(len(batch.indices)):
        yield {name: stack[n, ...] for name, stack in batch.stacks.items()}


def _unlabelled(
    source: str, model: ModelUnderTest, pool: Pool, calibrating: frozenset[bytes]
) -> EvalDataset | None:
    """Return the samples that do not calibrate, each once. A stream keeps all, in their order."""
    digests = [digest_of(sample) for sample in pool.samples]
    rest = {digest: n for n, digest in enumerate(digests) if digest not in calibrating}
    if not rest:
        return None
    samples = pool.samples if pool.stream else [pool.samples[n] for n in rest.values()]
    tensors, preprocessing = model.fixed.tensors, model.options.preprocessing
    feeder = ReadyFeeder(Dataset(source, len(samples)), tensors, preprocessing, samples=samples)
    if pool.stream:
        feeder.stream = pool.stream
        feeder.held_out = frozenset(range(len(samples))) - {*rest.values()}
    images = [preprocessing.describe(tensor) for tensor in tensors if tensor.layout]
    feeder.methods[
        pool.method or (f"images as {images[0]}" if images else "values as they are")
    ] = None
    use = DataUse(source=source, task="agree", samples=len(samples), available=len(samples))
    return EvalDataset(feeder, ClassNames({}), None, 0, use)
