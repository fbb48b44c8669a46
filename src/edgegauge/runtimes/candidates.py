"""From the text of `-r` and `--threads` to the candidates to measure."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.runtimes.registry import KnownRuntime, find_runtime, web_build_of
from edgegauge.runtimes.setup import spell
from edgegauge.runtimes.worker_choice import choose_worker, worker_options
from edgegauge.targets.target import Target
from edgegauge.targets.topology import parse_cpus
from edgegauge.worker.adapter import SWITCH, Backend, Option

Threads = int | str | Iterable[int | str]
# From a runtime's name, the options, the whole text, and whether the target is remote.
Choose = Callable[[str, dict[str, str], str, bool], KnownRuntime]

SWITCH_SPELLINGS = {"1": "on", "true": "on", "yes": "on", "0": "off", "false": "off", "no": "off"}
# A comma starts another option only before KEY=, so that a path may hold one.
NEXT_OPTION = re.compile(r",(?=\s*[\w-]+\s*=)")


@dataclass(frozen=True)
class Candidate:
    runtime: KnownRuntime
    # None tries the runtime's default backends in order.
    backend: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    # None leaves the choice to the runtime.
    threads: int | None = 1
    named: bool = False
    # As `--cpus` takes them.
    cpus: str | None = None

    @property
    def backends(self) -> list[Backend]:
        declared = self.runtime.declared
        given = [option for option in declared.options if option.name in self.options]
        defaults = [n for n in declared.default_backends if all(o.applies_to(n) for o in given)]
        return [
            find_backend(self.runtime, name)
            for name in ([self.backend] if self.backend else defaults)
        ]

    @property
    def all_options(self) -> dict[str, str]:
        runtime = self.runtime
        places = {"python": runtime.python, "program": runtime.executable}
        places |= (
            {"libraries": runtime.libraries} if runtime.libraries else {"worker": runtime.worker}
        )
        return {**{key: path for key, path in places.items() if path}, **self.options}

    @property
    def text(self) -> str:
        threads = {} if self.threads == 1 else {"threads": self.threads or "auto"}
        cpus = {"cpus": self.cpus} if self.cpus else {}
        return spell(self.runtime.name, self.backend, {**self.all_options, **threads, **cpus})


def parse_threads(threads: Threads) -> list[int | None]:
    """`1,2,4`, `1..12` and `auto`, in any mix."""
    text = str(threads) if isinstance(threads, int | str) else ",".join(map(str, threads))
    counts: list[int | None] = []
    for part in map(str.strip, re.split("[,+]", text.lower())):
        span = re.fullmatch(r"([0-9]{1,9})(?:\.\.([0-9]{1,9}))?", part)
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
        if part != "auto" and not 1 <= first <= last <= limits.THREADS:
            raise InputError(
                f'--threads: "{part}" is not a count from 1 to {limits.THREADS}, a range or auto. '
                "Write for example 4, 1,2,4 or 1..8."
            )
        counts += [None] if part == "auto" else range(first, last + 1)
    return list(dict.fromkeys(counts))


def choose_runtime(name: str, options: dict[str, str], text: str, remote: bool) -> KnownRuntime:
    return choose_worker(find_runtime(name), options, text, remote=remote)


def parse_candidates(
    texts: Sequence[str],
    threads: Sequence[int | None],
    cpus: str | None = None,
    *,
    remote: bool = False,
    choose: Choose = choose_runtime,
) -> list[Candidate]:
    return [each for text in texts for each in _parse(text, threads, cpus, remote, choose)]


def named_for(targets: Sequence[Target], texts: Sequence[str]) -> list[str]:
    """Where all the targets are browsers, let a runtime's name stand for its build for them."""

    def renamed(found: re.Match[str]) -> str:
        build = web_build_of(found[1].lower())
        return build.name if build else found[0]

    is_web = all(target.is_page for target in targets)
    return [re.sub(r"^\s*([\w-]+)", renamed, text) if is_web else text for text in texts]


def split_options(tail: str) -> Iterator[tuple[str, str, str]]:
    """Of what follows a candidate's first comma: each option as written, its key and its value."""
    for pair in NEXT_OPTION.split(tail) if tail else ():
        key, _, value = map(str.strip, pair.partition("="))
        yield pair, key.lower().replace("-", "_"), value


def _parse(
    text: str, threads: Sequence[int | None], cpus: str | None, remote: bool, choose: Choose
) -> list[Candidate]:
    head, _, tail = text.partition(",")
    name, colon, backend_name = map(str.strip, head.partition(":"))
    options: dict[str, str] = {}
    for pair, key, value in split_options(tail):
        if not value or key in options:
            raise InputError(f'-r {text}: write each option once, as KEY=VALUE, not "{pair}".')
        options[key] = value
    runtime = choose(name, options, text, remote)
    if cpus := options.pop("cpus", cpus):
        parse_cpus(cpus)
    backend = find_backend(runtime, backend_name if colon else None)
    if "threads" in options:
        threads = parse_threads(options.pop("threads"))
    checked = {
        key: _check_value(runtime, _find_option(runtime, backend, key), value)
        for key, value in options.items()
    }
    return [
        Candidate(runtime, backend.name if colon else None, checked, count, named=True, cpus=cpus)
        for count in distinct_counts(backend, threads)
    ]


def distinct_counts(backend: Backend, threads: Sequence[int | None]) -> Sequence[int | None]:
    return threads if backend.sets_threads else [1]


def find_backend(runtime: KnownRuntime, name: str | None) -> Backend:
    backend = runtime.backend(runtime.declared.default_backends[0] if name is None else name)
    if backend is None:
        known = ", ".join(backend.name for backend in runtime.declared.backends)
        raise InputError(f'-r: {runtime.name} has no backend "{name}". Choose from {known}.')
    return backend


def _find_option(runtime: KnownRuntime, backend: Backend, key: str) -> Option:
    options = runtime.declared.options
    option = next((option for option in options if option.name == key), None)
    if option is None:
        own = [each.name for each in options if each.applies_to(backend.name)]
        known = ", ".join([*own, "threads", "cpus", *worker_options(runtime)])
        raise InputError(
            f'-r: {runtime.name}:{backend.name} has no option "{key}". It takes {known}.'
        )
    if not option.applies_to(backend.name):
        raise InputError(
            f"-r: {runtime.name} takes {key} only on {', '.join(option.backends)}, not on "
            f"{backend.name}. Name one of those backends, or leave the option out."
        )
    return option


def _check_value(runtime: KnownRuntime, option: Option, value: str) -> str:
    subject = f"-r: {runtime.name}'s {option.name}"
    if option.choices:
        choice = value.lower()
        choice = SWITCH_SPELLINGS.get(choice, choice) if option.choices == SWITCH else choice
        spellings = {each.lower(): each for each in option.choices}
        if choice not in spellings:
            raise InputError(
                f'{subject} cannot be "{value}". Choose from {", ".join(option.choices)}.'
            )
        return spellings[choice]
    if option.kind == "count" and not (re.fullmatch("[0-9]{1,15}", value) and int(value)):
        raise InputError(f'{subject} cannot be "{value}". Give a whole number above 0.')
    if option.kind == "file":
        path = Path(value).expanduser()
        if not path.is_file():
            raise InputError(f"{subject} names {value}, which is not a file. Give its full path.")
        note_read(path)
        return str(path.absolute())
    return value
