"""An output with the places of a body's, a hand's or a face's points in the image."""

from collections.abc import Iterator

import numpy as np

from edgegauge.contract.outputs.observed import Observed, Output, Reading, first_reason, reading

NEEDS = "an output with two to five values for each point"
WORDS = {"keypoint", "keypoints", "landmark", "landmarks", "kpts", "joints"}
# COCO's body, and the hands, bodies, faces and eyes of MediaPipe, 300-W, WFLW and InsightFace.
USUAL_COUNTS = (17, 21, 33, 39, 68, 71, 98, 106, 133, 468, 478)
POINT_VALUES = (2, 3, 4, 5)
# Points may lie this far outside the image, as a fraction of its side.
OVERHANG = 0.25


def readings(observed: Observed) -> Iterator[Reading]:
    for output in (each for each in observed.outputs if each.wide_axes and not each.is_labels):
        size, last = output.arrays[0].size, output.shape[-1]
        if any(each.size != size for each in output.arrays):
            continue
        stated = observed.known.point_values
        widths = [last] if output.wide_axes[1:] else [stated] if stated else POINT_VALUES
        widths = [each for each in widths if each in (*POINT_VALUES, stated) and not size % each]
        inside = [each for each in widths if _lie_in_image(observed, output, each)]
        usual = [each for each in inside if size // each in USUAL_COUNTS]
        if len(fitting := usual or inside or widths) == 1:
            count = size // fitting[0]
            evidence = first_reason(
                (usual, f"it gives {count} points in the image, as a well-known scheme has"),
                (inside and output.is_named(WORDS), f'its output is named "{output.name}"'),
            )
            yield reading(evidence, name="keypoints", output=output.name, point_values=fitting[0])


def _lie_in_image(observed: Observed, output: Output, width: int) -> bool:
    """Whether both coordinates spread around the image's middle, in pixels or in fractions."""
    if not observed.image_shape or output.is_distribution(-1):
        return False
    points = np.concatenate([each.reshape(-1, width)[:, :2] for each in output.arrays])
    # A flat vector from 0 to 1 is as likely to hold probabilities.
    sides = [max(observed.image_shape[:2]), *([1] if output.wide_axes[1:] else [])]
    return any(
        (np.abs(points / side - 0.5) <= 0.5 + OVERHANG).mean() >= 0.95
        and (np.abs(points.mean(axis=0) / side - 0.5) <= 0.3).all()
        for side in sides
    )
