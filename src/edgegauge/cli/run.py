"""`edgegauge run`"""

import os
import sys
from typing import Annotated

import typer
from typer import Option

import edgegauge
from edgegauge import limits
from edgegauge.cli import flags

EXIT_INTERRUPTED = 130


def run(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="A .tflite, .onnx, .mnn or .param file, zoo:NAME or hf://OWNER/REPO/FILE.",
        ),
    ],
    runtime: Annotated[
        list[str] | None,
        Option(
            "-r",
            "--runtime",
            metavar="RUNTIME[:BACKEND][,KEY=VALUE...]",
            help="A candidate; the first is the baseline. Repeatable. Without it, every installed "
            "runtime. `edgegauge doctor` lists backends and options.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(
            "--target",
            metavar="TARGET",
            help="local, adb[:SERIAL] or ssh:[USER@]HOST. Several run in parallel.",
        ),
    ] = None,
    threads: Annotated[
        str, Option(metavar="SET", help="A row for each of 1,2,4 or 1..8 or auto.")
    ] = "1",
    cpus: Annotated[
        str | None, Option(metavar="CORES", help="Run on big, little, prime, 4-7 or 0xf0.")
    ] = None,
    time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The budget for each model.  [default: 2.4 a candidate]"),
    ] = None,
    runs: Annotated[
        int | None, Option(metavar="N", help="Time this many calls, in place of --time.")
    ] = None,
    max_runs: Annotated[
        int | None, Option(metavar="N", help="Stop after this many calls, even if time is left.")
    ] = None,
    warmup: Annotated[
        int | None,
        Option(metavar="N", help="Warm-up calls for each worker.  [default: until settled]"),
    ] = None,
    one_at_a_time: Annotated[
        bool, Option("--one-at-a-time", help="Never keep two candidates loaded.")
    ] = False,
    rate: Annotated[
        float | None,
        Option(metavar="N", help="Also make N calls a second, and count missed deadlines."),
    ] = None,
    sustain: Annotated[
        str | None,
        Option(metavar="DURATION", help="Also load the device for this long, as 10m, with each."),
    ] = None,
    cool_to: Annotated[
        float | None,
        Option(metavar="CELSIUS", help="Before each generation, wait until it is this cool."),
    ] = None,
    cool_wait: Annotated[
        str, Option(metavar="DURATION", help="The longest wait for cooling; 0 never waits.")
    ] = f"{limits.COOLING_SECONDS:g}s",
    lock_clocks: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Hold the cores at this share of top speed. Needs root."),
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="The longest that one call may take.")
    ] = limits.CALL_SECONDS,
    seed: Annotated[int, Option(metavar="N", help="For the inputs and the order of turns.")] = 0,
    shape: flags.Shapes = None,
    dim: flags.Dims = None,
    signature: flags.Signature = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="[NAME=]FILE",
            help="Your input: .npy, .npz, .pb, raw bytes, CSV, an image or a folder. Repeatable.",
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
    export: Annotated[
        str | None,
        Option(metavar="DIR", help="Save converted and repaired models with their contracts."),
    ] = None,
    save_outputs: Annotated[
        str | None, Option(metavar="DIR", help="Save the inputs and every row's outputs.")
    ] = None,
    json: flags.Json = None,
    csv: flags.Csv = None,
    quiet: Annotated[bool, Option("-q", "--quiet", help="Show no progress.")] = False,
) -> None:
    """Check and time a model on each runtime, and rank them."""
    from edgegauge.cli.output import check_destinations, deliver_record, progress_line
    from edgegauge.report.ranking import write_record

    sources = [*models, *(inputs or ()), *(expect or ()), reference or ""]
    check_destinations(
        {"--json": json, "--csv": csv}, [*sources, *(s.partition("=")[2] for s in sources)]
    )
    try:
        with progress_line(quiet=quiet) as progress:
            record = edgegauge.run(
                models,
                runtime or (),
                target=target or (),
                cpus=cpus,
                threads=threads,
                time=time,
                runs=runs,
                warmup=warmup,
                one_at_a_time=one_at_a_time,
                max_runs=max_runs,
                rate=rate,
                sustain=flags.parse_duration("--sustain", sustain),
                cool_to=cool_to,
                cool_wait=flags.parse_duration("--cool-wait", cool_wait) or 0,
                lock_clocks=lock_clocks,
                timeout=timeout,
                seed=seed,
                shapes=flags.parse_shapes(shape),
                dims=flags.parse_dims(dim),
                signature=signature,
                inputs=inputs,
                mean=flags.parse_floats("--mean", mean),
                std=flags.parse_floats("--std", std),
                bgr=bgr,
                crop=crop,
                expect=expect,
                reference=reference,
                outputs=[name for names in outputs or () for name in names.split(",")],
                tolerance=tolerance,
                export=export,
                save_outputs=save_outputs,
                progress=progress,
                command=[
                    "edgegauge",
                    *(os.fsencode(word).decode(errors="replace") for word in sys.argv[1:]),
                ],
            )
    except edgegauge.Interrupted as interruption:
        record = interruption.record
    deliver_record(record, write_record, json, csv, quiet=quiet)
    raise typer.Exit(EXIT_INTERRUPTED if record.interrupted else 0 if record.succeeded else 1)
