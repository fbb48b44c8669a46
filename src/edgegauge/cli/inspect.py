"""`edgegauge inspect`"""

import edgegauge
from edgegauge.cli import flags


def inspect(
    model: flags.Model,
    target: flags.Target = "local",
    signature: flags.Signature = None,
    shape: flags.Shapes = None,
    dim: flags.Dims = None,
    json: flags.Json = None,
    html: flags.Html = None,
) -> None:
    """Show what is in a model, and which runtimes can take it."""
    from edgegauge.cli.output import check_destinations, deliver_document
    from edgegauge.report.support import inspection_conclusion, write_inspection

    check_destinations({"--json": json, "--html": html}, [model])
    shapes, dims = flags.parse_shapes(shape), flags.parse_dims(dim)
    found = edgegauge.inspect(model, target=target, signature=signature, shapes=shapes, dims=dims)
    deliver_document(
        found, lambda page: write_inspection(page, found), inspection_conclusion(found), json, html
    )
