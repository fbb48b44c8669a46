"""From a suite file to the work that it asks for. Nothing is opened or run here."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from edgegauge.commands.suite.layout import COMMON_KEYS, FORMAT, LANGUAGE_KEYS, ModelEntry, Suite
from edgegauge.data.toml_file import Place, TomlFile
from edgegauge.engine.options import ModelOptions, as_list, read_timing, sweep_options
from edgegauge.engine.sweep import Point
from edgegauge.engine.tokens.reading import LanguageFlags
from edgegauge.errors import InputError
from edgegauge.flags.commands import RUN
from edgegauge.flags.timing import COMMON, TimingFlags
from edgegauge.runtimes.candidates import parse_candidates, parse_threads, split_options
from edgegauge.runtimes.language import find_language_runtime, is_only_for_tokens
from edgegauge.runtimes.registry import KnownRuntime, find_runtime
from edgegauge.runtimes.setup import spell
from edgegauge.runtimes.worker_choice import ON_TARGET
from edgegauge.sources import bundles, hub, zoo
from edgegauge.sources.language_model import is_ready_language_model

WORKER_KEYS = ("program", "python", "libraries", "worker")
MAX_CANDIDATES = 1000
# A model's keys that are the keywords of `run` just as they are.
PLAIN_KEYS = (
    *("dims", "signature", "outputs", "task", "text_column", "sample_rate"),
    *("preset", "bgr", "crop", "resize", "filter"),
)


@dataclass(frozen=True)
class Line:
    """One `-r` text, with its paths resolved."""

    text: str
    place: Place
    files: tuple[str, ...]
    rows: int


@dataclass(frozen=True)
class Part:
    """One model at one size, to be run on each target."""

    place: Place
    source: str
    model_name: str | None
    lines: Sequence[Line]
    # Everything on this machine that it reads.
    files: Sequence[str]
    point: Point = field(default_factory=lambda: Point({}, {}))
    options: ModelOptions = field(default_factory=ModelOptions)
    # For a language model, in place of `options`.
    language: LanguageFlags | None = None

    @property
    def name(self) -> str:
        return self.point.name_for(self.model_name or os.path.basename(self.source))


class SuitePlan:
    def __init__(self, path: Path, **overrides: Any) -> None:
        self.file, self.folder = TomlFile(path), path.absolute().parent
        if isinstance(number := self.file.content.get("format"), int) and number > FORMAT:
            raise self.file.error(
                ("format",), f"this edgegauge reads suites up to format {FORMAT}. Upgrade it."
            )
        suite = self.suite = msgspec.structs.replace(self.file.read(Suite), **overrides)
        self.targets = list(dict.fromkeys(as_list(suite.targets))) or ["local"]
        self.is_remote = any(name != "local" for name in self.targets)
        with self.blamed(("threads",)):
            self.threads = parse_threads(1 if suite.threads is None else suite.threads)
        for flag in RUN:
            with self.blamed((flag.keyword,)):
                flag.check(getattr(suite, flag.keyword, None), called=flag.keyword)
        with self.blamed(()):
            self.timing = read_timing(msgspec.structs.asdict(suite))
        for name in suite.programs:
            with self.blamed(("programs", name)):
                find_runtime(name, "programs")
        self._used_options: set[str] = set()
        self.parts = [
            part
            for n, entry in enumerate(suite.models)
            for part in self._parts(("models", n), entry)
        ]
        for name in suite.options.keys() - self._used_options:
            raise self.file.error(
                ("options", name),
                f'no listed runtime takes "{name}" with those values. `edgegauge doctor` lists the '
                "options.",
            )

    @contextlib.contextmanager
    def blamed(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.file.error(place, str(error)) from None

    def resolve(self, path: str) -> str:
        if path.startswith((zoo.PREFIX, hub.PREFIX, ON_TARGET)):
            return path
        found = os.path.normpath(self.folder / os.path.expanduser(path))
        # A suite written on Windows.
        return found if os.path.exists(found) else os.path.normpath(found.replace("\\", "/"))

    def _parts(self, place: Place, given: str | ModelEntry) -> list[Part]:
        entry = ModelEntry(path=given) if isinstance(given, str) else given
        listed = self.suite.runtimes if entry.runtimes is None else entry.runtimes
        where = () if entry.runtimes is None else place
        is_prompted = any(getattr(entry, key) is not None for key in LANGUAGE_KEYS)
        if is_prompted or is_ready_language_model(self.resolve(entry.path)):
            return [self._language_part(place, entry, as_list(listed), where)]
        lines = [
            line
            for n, text in enumerate(as_list(listed))
            if where or not is_only_for_tokens(text)
            for line in self._lines((*where, "runtimes", n), text)
        ]
        inputs, expect = self._tensor_files(entry.inputs), self._tensor_files(entry.expect)
        with self.blamed((*place, "files")):
            own = {_runtime_key(key): self.resolve(path) for key, path in entry.files.items()}
        # `sweep_options` refuses a list that mixes numbers and shapes.
        shapes: Any = {"": entry.shapes} if isinstance(entry.shapes, list) else entry.shapes
        with self.blamed(place):
            points = sweep_options(
                seed=self.suite.seed,
                shapes=shapes,
                inputs=inputs,
                expect=expect,
                reference=entry.reference and self.resolve(entry.reference),
                contract=entry.contract and self.resolve(entry.contract),
                tokenizer=entry.tokenizer and self.resolve(entry.tokenizer),
                tolerance=self.suite.tolerance if entry.tolerance is None else entry.tolerance,
                mean=entry.mean if isinstance(entry.mean, list) else [entry.mean],
                std=entry.std if isinstance(entry.std, list) else [entry.std],
                **{key: getattr(entry, key) for key in PLAIN_KEYS},
            )
        source = self.resolve(entry.path)
        first = points[0][1]
        models = (os.fspath(each) for each in (source, first.reference, *own.values()) if each)
        files = [
            *(bundles.split_member(each)[0] for each in models),
            first.contract,
            first.tokenizer,
        ]
        files += (file for line in lines for file in line.files)
        for each in (inputs, expect):
            files += each.values() if isinstance(each, dict) else each or ()
        here = [f for f in dict.fromkeys(files) if isinstance(f, str) and os.path.isabs(f)]
        return [
            Part(place, source, entry.name, lines, here, point, replace(options, files=own))
            for point, options in points
        ]

    def _language_part(
        self, place: Place, entry: ModelEntry, runtimes: Sequence[str], where: Place
    ) -> Part:
        """`where` is the place of `runtimes`. Of those at the top, it takes its own kind."""
        blank = ModelEntry(path=entry.path)
        for key in entry.__struct_fields__:
            is_allowed = key in (*LANGUAGE_KEYS, *COMMON_KEYS)
            if not is_allowed and getattr(entry, key) != getattr(blank, key):
                raise self.file.error((*place, key), f"a language model takes no {key}. Remove it.")
        for key in sorted(TimingFlags.__optional_keys__ - COMMON):
            if getattr(self.suite, key) is not None:
                raise self.file.error(
                    (key,),
                    f"{key} does not apply to the language model {entry.path}. Give that model "
                    "its own suite.",
                )
        lines: dict[str, Line] = {}
        widths = len(entry.weights) if isinstance(entry.weights, list) else 1
        for n, text in enumerate(runtimes):
            if runtime := find_language_runtime(text):
                head, _, tail = text.partition(",")
                options = {key: value for pair, key, value in split_options(tail) if pair}
                files = self._resolve_options(runtime, options)
                text = spell(runtime.name, head.partition(":")[2].strip(), options)
                lines[text] = Line(text, (*where, "runtimes", n), files, widths * len(self.threads))
            elif where:
                lines[text] = Line(text, (*where, "runtimes", n), (), 0)
        source, text_file, reference = (
            p and self.resolve(p) for p in (entry.path, entry.text, entry.reference)
        )
        flags = LanguageFlags(
            weights=entry.weights,
            prompt=entry.prompt,
            generate=entry.generate,
            text=text_file,
            reference=reference,
            tolerance=entry.tolerance,
        )
        found = [*lines.values()]
        read = (source, text_file, reference, *(file for line in found for file in line.files))
        here = [file for file in read if file and os.path.isabs(file)]
        return Part(place, source or "", entry.name, found, here, language=flags)

    def _tensor_files(self, given: str | list[str] | dict[str, str] | None) -> Any:
        if isinstance(given, dict):
            return {name: self.resolve(path) for name, path in given.items()}
        return None if given is None else [self.resolve(path) for path in as_list(given)]

    def _lines(self, place: Place, text: str) -> Iterator[Line]:
        head, _, tail = text.partition(",")
        name, _, backend_name = map(str.strip, head.partition(":"))
        with self.blamed(place):
            runtime = find_runtime(name, "runtimes")
            options = {key: value for pair, key, value in split_options(tail) if pair}
            program = self.suite.programs.get(runtime.name)
            if program and options.keys().isdisjoint(WORKER_KEYS):
                options["program"] = self.resolve(program.path)
            if "program" in options:
                runtime = runtime.through_program(options["program"])
            files = self._resolve_options(runtime, options)
            backend = runtime.backend(backend_name or runtime.declared.default_backends[0])
            axes = self._axes(runtime, backend.name, options) if backend else {}
            for number, values in enumerate(itertools.product(*axes.values())):
                if number >= MAX_CANDIDATES:
                    raise InputError(
                        f"its options make over {MAX_CANDIDATES} candidates. Use `edgegauge tune`."
                    )
                chosen = dict(zip(axes, values, strict=True))
                full = spell(runtime.name, backend_name, options | chosen)
                rows = len(self.threads) if backend and backend.sets_threads else 1
                # A file that is missing may yet be built.
                if all(map(os.path.exists, files)) or not backend:
                    cpus = self.suite.cpus
                    rows = len(parse_candidates([full], self.threads, cpus, remote=self.is_remote))
                yield Line(full, place, files, rows)

    def _resolve_options(self, runtime: KnownRuntime, options: dict[str, str]) -> tuple[str, ...]:
        keys = {"libraries", *(o.name for o in runtime.declared.options if o.kind == "file")}
        # A bare name is a command on the path, and a device's Python lies on the device.
        for key in options.keys() & ({"program"} if self.is_remote else {"program", "python"}):
            if "/" in options[key] or os.path.exists(self.resolve(options[key])):
                keys.add(key)
        paths = {key: self.resolve(value) for key, value in options.items() if key in keys}
        options |= paths
        return tuple(path for path in paths.values() if os.path.isabs(path))

    def _axes(
        self, runtime: KnownRuntime, backend: str, fixed: dict[str, str]
    ) -> dict[str, list[str]]:
        """Return those of the suite's options, and of their values, that this runtime has."""
        axes: dict[str, list[str]] = {}
        for option in (o for o in runtime.declared.options if o.applies_to(backend)):
            given = self.suite.options.get(option.name, [])
            values = [
                ("off", "on")[v] if isinstance(v, bool) else str(v)
                for v in (given if isinstance(given, list) else [given])
            ]
            if values := [value for value in values if value in (option.choices or [value])]:
                self._used_options.add(option.name)
                axes |= {} if option.name in fixed else {option.name: values}
        return axes


def _runtime_key(text: str) -> str:
    name, colon, backend_name = text.partition(":")
    return find_runtime(name, "files").name + colon + backend_name.strip()
