"""Which samples calibrate and which score. None does both."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edgegauge import limits
from edgegauge.accuracy.dataset import CHECKED_SAMPLES, DataFlags, EvalDataset, prepare_datasets
from edgegauge.convert.quantizers.recipe import digest_of
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import Batch, Feeder
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.data.supplied import Supplied
from edgegauge.engine.options import PathText
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.errors import InputError
from edgegauge.record.accuracy import DataUse
from edgegauge.worker.tensors import Sample

MIN_CALIBRATION, MAX_CALIBRATION = 4, 64
# Of a set that must serve both ends, this part calibrates.
CALIBRATING_PART = 4
# A set without labels is held in memory.
MAX_UNLABELLED, MAX_UNLABELLED_BYTES = 512, 512 * limits.MIB
NO_CALIBRATION = "it needs real inputs to calibrate with: pass --calibration or --data"


@dataclass
class Samples:
    calibration: list[Sample] = field(default_factory=list)
    scoring: EvalDataset | None = None
    # Why `calibration` is empty.
    problem: str | None = None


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
                )


@dataclass
class ReadyFeeder(Feeder):
    """Feeds samples that are the model's inputs already."""

    samples: Sequence[Sample] = ()

    def batches(self, size: int, count: int) -> Iterator[Batch]:
        for start in range(0, count, size):
            chosen = self.samples[start : min(start + size, count)]
            stacks = {name: np.stack([each[name] for each in chosen]) for name in chosen[0]}
            yield Batch(range(start, start + len(chosen)), stacks)


def gather_samples(
    model: ModelUnderTest, calibration: PathText | None, data: PathText | None, reading: DataFlags
) -> Samples:
    found, pool = Samples(), list[Sample]()
    if data is not None:
        found.scoring = prepare_datasets(data, [model], None, **reading)[model]
    path = Path(calibration).expanduser() if calibration is not None else None
    if path and not path.exists():
        raise InputError(f"--calibration: {path} does not exist. Check the path.")
    is_apart = path and (data is None or path.resolve() != Path(data).expanduser().resolve())
    scoring = found.scoring
    try:
        if path and is_apart:
            pool = _read(path, model, scoring, reading)
            count = MAX_CALIBRATION if scoring else len(pool) // CALIBRATING_PART
            found.calibration = [pool[n] for n in _spread(len(pool), min(count, MAX_CALIBRATION))]
        elif scoring:
            count = min(MAX_CALIBRATION, scoring.use.samples // CALIBRATING_PART)
            found.calibration = _take(scoring.feeder, scoring.use.samples, count)
        else:
            return Samples(problem=NO_CALIBRATION)
        distinct = len({*map(digest_of, found.calibration)})
        if distinct < MIN_CALIBRATION:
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
            old.dataset, old.tensors, old.preprocessing, old.raw_type, old.siblings, digests
        )
    elif rest := [*{d: s for s in pool if (d := digest_of(s)) not in digests}.values()]:
        found.scoring = _unlabelled(str(path), model, rest)
    # The check steers the search for sensitive layers, so it keeps off the scoring samples.
    model.user_samples = (found.calibration or model.user_samples or pool)[:CHECKED_SAMPLES]
    return found


def _read(
    path: Path, model: ModelUnderTest, scoring: EvalDataset | None, reading: DataFlags
) -> list[Sample]:
    tensors = model.fixed.tensors
    preprocessing = scoring.feeder.preprocessing if scoring else model.options.preprocessing
    sample_bytes = Feeder(Dataset("", 0), tensors, preprocessing).sample_bytes
    most = max(16, min(MAX_UNLABELLED, MAX_UNLABELLED_BYTES // sample_bytes))
    most = MAX_CALIBRATION if scoring else min(most, reading.get("limit") or most)
    dataset = None
    # What is no data set is read as `--input` is, which names its own faults.
    with contextlib.suppress(InputError):
        dataset = open_dataset(path, None, for_detector=False, is_dense=True)
    if dataset:
        feeder = Feeder(dataset, tensors, preprocessing, reading.get("raw_type"))
        return _take(feeder, dataset.count, most)
    supplied = Supplied(path, tensors, "input", flag="--calibration", most=most)
    if missing := [tensor.name for tensor in tensors if tensor.name not in supplied.names]:
        raise InputError(
            f'{path} has no values for "{missing[0]}". Pass an .npz with an array for each input.'
        )
    return supplied.samples(tensors, preprocessing)


def _take(feeder: Feeder, available: int, count: int) -> list[Sample]:
    """Take samples from all over the set, since it may be sorted by class."""
    places, dataset = _spread(available, count), feeder.dataset
    if dataset.paths:
        paths = [dataset.paths[n] for n in places]
        dataset = replace(dataset, paths=paths, names=[dataset.names[n] for n in places])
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


def _unlabelled(source: str, model: ModelUnderTest, samples: list[Sample]) -> EvalDataset:
    tensors, preprocessing = model.fixed.tensors, model.options.preprocessing
    feeder = ReadyFeeder(Dataset(source, len(samples)), tensors, preprocessing, samples=samples)
    images = [preprocessing.describe(tensor) for tensor in tensors if tensor.layout]
    feeder.methods[f"images as {images[0]}" if images else "values as they are"] = None
    use = DataUse(source=source, task="agree", samples=len(samples), available=len(samples))
    return EvalDataset(feeder, ClassNames({}), None, 0, use)
