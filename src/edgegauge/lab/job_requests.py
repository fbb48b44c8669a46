"""What a job may ask for. It is data: it can name no program, interpreter, library or path."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from edgegauge.engine.sweep import single_point, sweep_points
from edgegauge.errors import InputError
from edgegauge.flags.commands import BY_NAME
from edgegauge.flags.timing import TimingFlags
from edgegauge.runtimes.candidates import parse_candidates, split_options
from edgegauge.runtimes.registry import find_runtime
from edgegauge.sources import bundles, zoo
from edgegauge.sources.packages import YAML_SUFFIXES

MAX_FILES, MAX_MODELS, MAX_CANDIDATES, MAX_DEPTH = 100_000, 16, 32, 16
MAX_NAME_BYTES = 200
# A challenge sets all the flags of `score`.
FLAGS_OF = {**BY_NAME, "score": ()}


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a control character")
    return text


def _plain_name(name: str) -> str:
    parts = _printable(name).split("/")
    is_odd = any(part in ("", ".", "..") or len(part.encode()) > MAX_NAME_BYTES for part in parts)
    if is_odd or len(parts) > MAX_DEPTH:
        raise ValueError("it is not a plain relative name")
    return name


def _harmless(text: str) -> str:
    """Only options whose values come from a list, or are counts."""
    head, _, tail = text.partition(",")
    try:
        declared = find_runtime(head.partition(":")[0].strip()).declared.options
        allowed = {
            "threads",
            "cpus",
            "worker",
            *(o.name for o in declared if o.choices or o.kind == "count"),
        }
        for pair, key, _ in split_options(tail):
            if pair and key not in allowed:
                raise ValueError(
                    f"a lab does not take {key}=. It takes {', '.join(sorted(allowed))}"
                )
        parse_candidates([text], [1], remote=True)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return text


Text = Annotated[str, Field(max_length=500), AfterValidator(_printable)]
Name = Annotated[str, Field(max_length=1000), AfterValidator(_plain_name)]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
# An input's or output's name, or nothing, and its file or folder.
TensorFiles = list[tuple[Annotated[Text, Field(pattern="^[^=]*$")], Name]]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


# Every option of timing, but for the device's clocks, which are its owner's to set.
TIMING_FIELDS: dict[str, Any] = {
    name: (kind | None, None)
    for name, kind in TimingFlags.__annotations__.items()
    if name != "lock_clocks"
}
TimingArguments = create_model("TimingArguments", __base__=Strict, **TIMING_FIELDS)


class Arguments(TimingArguments, BaseModel):  # type: ignore[valid-type, misc]
    """Those of the Python API. A file is given by its name in the request's `files`."""

    models: Annotated[list[Name], Field(min_length=1, max_length=MAX_MODELS)]
    runtimes: Annotated[
        list[Annotated[Text, AfterValidator(_harmless)]], Field(max_length=MAX_CANDIDATES)
    ] = []
    threads: Text | None = None
    cpus: Text | None = None
    seed: int | None = None
    shapes: dict[Text, list[int] | list[list[int]]] | None = None
    dims: dict[Text, int | list[int]] | None = None
    signature: Text | None = None
    inputs: TensorFiles | None = None
    expect: TensorFiles | None = None
    reference: Name | None = None
    outputs: list[Text] | None = None
    tolerance: float | None = None
    task: Text | None = None
    contract: Name | None = None
    tokenizer: Name | None = None
    text_column: Text | None = None
    sample_rate: int | None = None
    preset: Text | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    bgr: bool | None = None
    crop: float | None = None
    resize: Text | None = None
    filter: Text | None = None
    until: float | Text | None = None
    fail_if_slower: float | Text | None = None
    fail_if_changed: bool | None = None
    objective: Text | None = None
    max_latency: float | Text | None = None
    max_size: int | Text | None = None
    max_memory: int | Text | None = None
    exhaustive: bool | None = None
    max_accuracy_drop: float | None = None
    data: Name | None = None
    images: Name | None = None
    labels: Name | None = None
    label_column: Text | None = None
    label_offset: int | None = None
    label_order: Text | None = None
    raw_type: Text | None = None
    limit: int | None = None
    label: Text | None = None


class JobRequest(Strict):
    """With a `challenge`, the kind is `score`, and the only argument is one model."""

    kind: Literal["run", "tune", "eval", "score"]
    arguments: Arguments
    files: Annotated[dict[Name, Digest], Field(max_length=MAX_FILES)] = {}
    challenge: Text | None = None
    device_class: Text | None = None

    @property
    def given(self) -> dict[str, Any]:
        return self.arguments.model_dump(exclude_none=True, exclude_defaults=True)

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        given, kind = self.given, self.kind
        if (kind == "score") != (self.challenge is not None):
            raise ValueError("a challenge, and only a challenge, has the kind score")
        if found := given.keys() - {"models", *(flag.keyword for flag in FLAGS_OF[kind])}:
            raise ValueError(f"{kind} does not take {min(found)}")
        if kind in ("tune", "score") and given["models"][1:]:
            raise ValueError(f"{kind} takes one model")
        if kind == "eval" and "data" not in given:
            raise ValueError("eval needs data")
        return self

    @model_validator(mode="after")
    def _is_in_range(self) -> Self:
        """Now, so that a wrong value does not wait in the queue to be refused."""
        check = sweep_points if self.kind == "run" else single_point
        try:
            for flag in FLAGS_OF[self.kind]:
                flag.check(getattr(self.arguments, flag.keyword, None), called=flag.keyword)
            check(self.arguments.shapes, self.arguments.dims)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self

    @model_validator(mode="after")
    def _names_only_its_files(self) -> Self:
        given = self.arguments
        folders = {name[: slash.start()] for name in self.files for slash in re.finditer("/", name)}
        if both := folders & self.files.keys():
            raise ValueError(f"{min(both)} is both a file and a folder")
        for model in filter(None, [*given.models, given.reference]):
            bundle = member[1] if (member := bundles.MEMBER.fullmatch(model)) else None
            # A deployment file or a suite would name further paths.
            is_sent = (model in self.files or bundle in self.files) and not model.lower().endswith(
                (*YAML_SUFFIXES, ".toml")
            )
            if not is_sent and not zoo.NAME.fullmatch(model):
                raise ValueError(f"{model} is not a model among the files")
        tensors = [name for _, name in (*(given.inputs or ()), *(given.expect or ()))]
        others = given.data, given.images, given.labels, given.contract, given.tokenizer
        for name in filter(None, [*tensors, *others]):
            if name not in self.files and name not in folders:
                raise ValueError(f"{name} is not among the files")
        return self


def describe_flaws(errors: Sequence[Mapping[str, Any]]) -> str:
    """From pydantic's list."""
    flaws = (
        f"{'.'.join(map(str, each['loc']))}: {each['msg'].removeprefix('Value error, ')}"
        for each in errors[:5]
    )
    said = "; ".join(flaw.removeprefix("body").lstrip(".: ") for flaw in flaws)
    return f"the request is not valid. {said}."
