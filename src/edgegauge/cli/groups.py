"""Sets of flags that several commands take, each declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

import edgegauge
from edgegauge.cli import flags
from edgegauge.errors import InputError

# The keyword arguments of a function of the Python API.
Keywords = dict[str, Any]
Command = Callable[..., None]
# Gives the job of that name: this machine's, or a lab's.
Place = Callable[[str], Callable[..., Any]]


def grouped(**groups: Callable[..., object]) -> Callable[[Command], Command]:
    """Each named parameter stands for a function's flags, and gets what that function returns."""

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def expanded(**given: object) -> None:
            for name, group in groups.items():
                given[name] = group(**{key: given.pop(key) for key in members[name]})
            command(**given)

        parameters = [
            member.replace(kind=member.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in (members[name].values() if name in groups else [parameter])
        ]
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {each.name: each.annotation for each in parameters}
        return expanded

    return decorate


def shape_flags(
    seed: Annotated[int, Option(metavar="N", help="For the inputs and the order of turns.")] = 0,
    shape: flags.Shapes = None,
    dim: flags.Dims = None,
    signature: flags.Signature = None,
) -> Keywords:
    shapes, dims = flags.parse_shapes(shape), flags.parse_dims(dim)
    return {"seed": seed, "shapes": shapes, "dims": dims, "signature": signature}


def image_flags(
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For images: unit, signed, pixels, inception, imagenet, caffe or mnist.",
        ),
    ] = None,
    mean: Annotated[
        str | None,
        Option(metavar="M[,M,M]", help="For images: subtracted from pixels of 0 to 255."),
    ] = None,
    std: Annotated[
        str | None, Option(metavar="S[,S,S]", help="For images: divides them after that.")
    ] = None,
    bgr: Annotated[bool, Option("--bgr", help="For images: the model takes blue first.")] = False,
    crop: Annotated[
        float | None,
        Option(metavar="SHARE", help="For images: the central share to keep, as 0.875."),
    ] = None,
    resize: Annotated[
        str | None, Option(metavar="WAY", help="For images: stretch (default), crop or pad.")
    ] = None,
    filter: Annotated[
        str | None,
        Option(
            metavar="NAME", help="For images: bilinear (default), bicubic, nearest, box or lanczos."
        ),
    ] = None,
) -> Keywords:
    scaling = {"mean": flags.parse_floats("--mean", mean), "std": flags.parse_floats("--std", std)}
    return {
        **scaling,
        "bgr": bgr,
        "preset": preset,
        "crop": crop,
        "resize": resize,
        "filter": filter,
    }


def check_flags(
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="[NAME=]FILE",
            help="Your input: .npy, .npz, .pb, raw bytes, CSV, an image or a folder. Repeatable.",
        ),
    ] = None,
    expect: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]FILE", help="The right outputs for --input. Repeatable."),
    ] = None,
    reference: Annotated[
        str | None,
        Option(metavar="MODEL", help="Check against this model, the source of a conversion."),
    ] = None,
    outputs: Annotated[
        list[str] | None, Option(metavar="NAME[,NAME...]", help="Check only these outputs.")
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(metavar="SHARE", help="The error allowed, as a share of each output's scale."),
    ] = None,
    task: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="How to read the outputs: classification, detection, embedding, sequence, "
            "segmentation, audio or none.  [default: from the model]",
        ),
    ] = None,
) -> Keywords:
    return {
        "inputs": inputs,
        "expect": expect,
        "reference": reference,
        "outputs": [name for names in outputs or () for name in names.split(",")],
        "tolerance": tolerance,
        "task": task,
    }


def data_flags(
    limit: Annotated[int | None, Option(metavar="N", help="Take only the first N samples.")] = None,
    images: Annotated[
        str | None, Option(metavar="DIR", help="Where a list's files are, if not beside it.")
    ] = None,
    labels: flags.Labels = None,
    label_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The list's column of labels, by heading or number."),
    ] = None,
    label_offset: Annotated[
        int, Option(metavar="N", help="Added to each label: 1 if class 0 is a background.")
    ] = 0,
    raw_type: Annotated[
        str | None, Option(metavar="TYPE", help="What .bin samples hold, as int8 or uint8.")
    ] = None,
) -> Keywords:
    columns = {"labels": labels, "label_column": label_column, "label_offset": label_offset}
    return {"limit": limit, "images": images, "raw_type": raw_type, **columns}


def lab_flags(
    lab: Annotated[
        str | None, Option(metavar="URL", help="Run it in this lab, with EDGEGAUGE_LAB_TOKEN.")
    ] = None,
    device_class: flags.DeviceClass = None,
) -> Place:
    if lab is None and device_class is not None:
        raise InputError("--device-class chooses among a lab's devices. Add --lab URL.")
    if lab is None:
        return lambda name: getattr(edgegauge, name)
    return lambda name: functools.partial(
        getattr(edgegauge.Lab(lab), name), device_class=device_class
    )


def wants_files(delivery: Keywords) -> bool:
    return any(isinstance(value, str) for value in delivery.values())


def delivery_flags(
    json: flags.Json = None,
    csv: flags.Csv = None,
    html: flags.Html = None,
    markdown: Annotated[str | None, Option(metavar="FILE|-", help="Write it as Markdown.")] = None,
    matrix: Annotated[
        str | None, Option(metavar="FILE|-", help="Write runtimes by models as CSV.")
    ] = None,
    junit: Annotated[str | None, Option(metavar="FILE|-", help="Write JUnit XML.")] = None,
    quiet: Annotated[bool, Option("-q", "--quiet", help="Show no progress.")] = False,
) -> Keywords:
    pages = {"html": html, "markdown": markdown, "matrix": matrix, "junit": junit}
    return {"json": json, "csv": csv, "quiet": quiet, **pages}


MODEL_GROUPS: dict[str, Callable[..., object]] = {
    "shapes": shape_flags,
    "checks": check_flags,
    "pictures": image_flags,
    "delivery": delivery_flags,
}
