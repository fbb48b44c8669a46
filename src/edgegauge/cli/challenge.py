"""`edgegauge validate` and `edgegauge score`"""

from typing import Annotated

from typer import Option

import edgegauge
from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import Keywords, data_flags, delivery_flags, grouped

Runtimes = Annotated[list[str] | None, flags.runtime_option("In place of the rules' runtime.")]


@grouped(delivery=delivery_flags)
def validate(
    *,
    model: flags.Model,
    rules: flags.Rules,
    image: Annotated[str | None, Option(metavar="FILE", help="A picture to try it on.")] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="What is in it: a name, or the model's index.")
    ] = None,
    labels: flags.Labels = None,
    runtime: Runtimes = None,
    target: flags.Target = "local",
    timeout: flags.Timeout = limits.CALL_SECONDS,
    delivery: Keywords,
) -> None:
    """Check a model against a challenge's rules."""
    from edgegauge.cli.output import present

    present(
        edgegauge.validate,
        delivery,
        model=model,
        runtimes=runtime or (),
        rules=rules,
        image=image,
        label=label,
        labels=labels,
        target=target,
        timeout=timeout,
    )


@grouped(reading=data_flags, delivery=delivery_flags)
def score(
    *,
    model: flags.Model,
    rules: flags.Rules,
    data: flags.Data,
    reading: Keywords,
    baseline: Annotated[
        str | None,
        Option(metavar="CSV", help="Fit the frontier to these latencies and accuracies."),
    ] = None,
    runtime: Runtimes = None,
    target: flags.Target = "local",
    cpus: flags.Cpus = None,
    timeout: flags.Timeout = limits.CALL_SECONDS,
    delivery: Keywords,
) -> None:
    """Run a challenge's loop, and give its metrics."""
    from edgegauge.cli.output import present

    present(
        edgegauge.score,
        delivery,
        model=model,
        runtimes=runtime or (),
        rules=rules,
        data=data,
        baseline=baseline,
        target=target,
        cpus=cpus,
        timeout=timeout,
        **reading,
    )
