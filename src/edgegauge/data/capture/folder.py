"""What a capture holds, counted in one pass. Its calls stay on disk, and are read again on use."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgegauge.data.capture import lines
from edgegauge.data.capture.lines import CallLine, SessionLine, Shape, SkippedLine
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read

# Further shapes are not remembered, so that memory does not grow. Each then counts as new.
MAX_SHAPES = 20_000


@dataclass(slots=True)
class ShapeUse:
    calls: int = 0
    # Of all its calls but the first, which pays for the new shape.
    later_ns: int = 0


@dataclass(eq=False)
class CapturedModel:
    """A model, or one signature of it, with the totals of its calls."""

    name: str
    path: Path
    # The first that was called, and their number.
    session: SessionLine
    sessions: int = 0
    calls: int = 0
    calls_with_values: int = 0
    ns: int = 0
    # Values that a call shares with the one before it count once.
    stored_bytes: int = 0
    # By the hash of a call's shapes.
    shapes: dict[int, ShapeUse] = field(default_factory=dict)
    # For each input: the least and the most of each size. Empty if its rank changes.
    ranges: list[tuple[Shape, Shape]] = field(default_factory=list)
    _offsets: list[int | None] = field(default_factory=list)

    def count(self, call: CallLine) -> None:
        self.calls += 1
        self.ns += call.ns
        if call.has_values:
            self.calls_with_values += 1
            self.stored_bytes += sum(t.size for t in call.inputs if t.offset not in self._offsets)
            self._offsets = [each.offset for each in call.inputs]
        shapes = call.shapes
        if use := self.shapes.get(key := hash(shapes)):
            use.calls += 1
            use.later_ns += call.ns
            return
        if len(self.shapes) < MAX_SHAPES:
            self.shapes[key] = ShapeUse(1)
        known = self.ranges or [(shape, shape) for shape in shapes]
        self.ranges = [_widened(*each) for each in zip(known, shapes, strict=False)]


class Call(NamedTuple):
    model: CapturedModel
    line: CallLine
    values_file: Path


@dataclass
class Timeline:
    """Where the time went, from the start of the first call to the end of the last."""

    span_ns: int = 0
    calls_ns: int = 0
    overhead_ns: int = 0
    # Whether threads or processes made calls at the same time.
    overlaps: bool = False

    @property
    def outside_ns(self) -> int | None:
        return None if self.overlaps else max(0, self.span_ns - self.calls_ns - self.overhead_ns)


class Capture:
    def __init__(self, folder: Path) -> None:
        """Raises InputError for a damaged capture."""
        self.folder, self.manifest = folder, lines.read_manifest(folder)
        note_read(*(path for path in folder.rglob("*") if _is_part(path.relative_to(folder))))
        self._files = sorted((folder / lines.CALLS).glob("*.jsonl"), key=_first_start)
        self._models: dict[tuple[str, str | None], CapturedModel] = {}
        self.timeline = Timeline()
        # The calls that could not be recorded, by the reason, and their time.
        self.skipped: Counter[str] = Counter()
        self.skipped_ns = 0
        self._count()

    @property
    def models(self) -> list[CapturedModel]:
        """Those that were called, in the order of their first calls."""
        return [*self._models.values()]

    def calls(self) -> Iterator[Call]:
        """Yield the calls in their order, one process after the other."""
        return (each for each in self._events() if isinstance(each, Call))

    def _events(self) -> Iterator[Call | SkippedLine]:
        for path in self._files:
            sessions: dict[int, SessionLine] = {}
            values = lines.values_file(path)
            for line in lines.read_lines(path):
                if isinstance(line, SessionLine):
                    sessions[line.id] = line
                elif isinstance(line, SkippedLine):
                    yield line
                elif session := sessions.get(line.session):
                    yield Call(self._model_of(session), line, values)
                else:
                    raise InputError(f"{path} has a call of no model. {lines.REMEDY}")

    def _model_of(self, session: SessionLine) -> CapturedModel:
        key = session.model, session.signature
        if key not in self._models:
            place = Path(session.model)
            if place.is_absolute() or ".." in place.parts or not place.parts:
                raise InputError(f"{self.folder} names a model outside itself. {lines.REMEDY}")
            path = self.folder / lines.MODELS / place
            self._models[key] = CapturedModel(place.parts[0], path, session)
        return self._models[key]

    def _count(self) -> None:
        timeline, start, end, pending = self.timeline, None, 0, 0
        latest: dict[CapturedModel, tuple[Path, int]] = {}
        for event in self._events():
            line = event.line if isinstance(event, Call) else event
            if isinstance(event, Call):
                model, session = event.model, (event.values_file, event.line.session)
                model.count(event.line)
                # A program that takes turns between two sessions has opened only two.
                known = latest.get(model)
                if not known or known[0] != session[0] or known[1] < session[1]:
                    model.sessions, latest[model] = model.sessions + 1, session
                # The first call's share lies mostly before the span, with the copy of its model.
                pending = event.line.overhead_ns if start is not None else 0
            else:
                self.skipped[event.reason] += 1
                self.skipped_ns, pending = self.skipped_ns + event.ns, 0
            timeline.overlaps |= start is not None and line.start_ns < end
            start = line.start_ns if start is None else min(start, line.start_ns)
            end = max(end, line.start_ns + line.ns)
            timeline.calls_ns += line.ns
            timeline.overhead_ns += pending
        timeline.span_ns = end - (start or 0)


def _widened(known: tuple[Shape, Shape], shape: Shape) -> tuple[Shape, Shape]:
    least, most = known
    if len(least) != len(shape):
        return (), ()
    return tuple(map(min, least, shape)), tuple(map(max, most, shape))


def _is_part(place: Path) -> bool:
    """Whether a file is the capture's own, and not a report that was saved beside it."""
    return place.parts[0] in (lines.MANIFEST, lines.MODELS, lines.CALLS)


def _first_start(path: Path) -> tuple[int, str]:
    events = (line for line in lines.read_lines(path) if not isinstance(line, SessionLine))
    return next((line.start_ns for line in events), 0), path.name
