"""How far right runtimes stay inside the output check's tolerance, and planted faults outside it.

Usage: python benchmarks/check_calibration.py CORPUS/models/tflite [SEEDS [PATTERN]]

Prints Markdown: the largest share of its tolerance that a right candidate used, and for each
fault the seeds on which it was caught. Inputs are the generated ones.
"""

import sys
from collections import Counter
from pathlib import Path

import edgegauge

sys.path.append(str(Path(__file__).parent.parent / "tests" / "plugin"))

SWAP, TRANSPOSE, ZEROED, ZERO_POINT = FAULTS = (
    "swapped_channels",
    "transposed",
    "zeroed_layer",
    "zero_point",
)
COLOUR_FLOAT, GREY_INT8 = FAULTS[:3], FAULTS[1:]
MODELS = {
    "vww_96_float": COLOUR_FLOAT,
    "pretrainedResnet": COLOUR_FLOAT,
    "mobilenet_v1_0.25_224_1_metadata_1": COLOUR_FLOAT,
    "face_detection_short_range": COLOUR_FLOAT,
    "hand_landmark_lite": COLOUR_FLOAT,
    "vww_96_int8": FAULTS,
    "pretrainedResnet_quant": FAULTS,
    "mobilenet_v1_0.25_128_quant": FAULTS,
    "mobilenet_v1_0.75_192_quant": FAULTS,
    "mobilenet_v2_1.0_224_quant": FAULTS,
    "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29": FAULTS,
    "movenet_single_pose_lightning_ptq": FAULTS,
    "conv_fc_mnist_srq_a8w8": GREY_INT8,
    "kws_ref_model": GREY_INT8,
    "kws_ref_model_float32": (TRANSPOSE, ZEROED),
    "ad01_int8": (ZEROED, ZERO_POINT),
}
RIGHT = ["litert:xnnpack", "litert:builtin", "openvino"]
RIGHT_FOR_FLOAT = ["mnn", "ncnn", "ncnn,precision=fp16", "openvino,precision=bf16"]


def main(folder: str, seeds: str = "5", pattern: str = "") -> None:
    print(f"| Model | Share of the tolerance used | Of those, `wrong` | {' | '.join(FAULTS)} |")
    print(f"|---|---|---|{'---|' * len(FAULTS)}")
    for name, faults in ((n, f) for n, f in MODELS.items() if pattern in n):
        right = RIGHT + (RIGHT_FOR_FLOAT if faults == COLOUR_FLOAT else [])
        used, caught, false_wrong = [0.0], Counter(), 0
        for seed in range(int(seeds)):
            candidates = [*right, *(f"faulty,fault={fault}" for fault in faults)]
            path = Path(folder, f"{name}.tflite")
            for row in edgegauge.run(path, candidates, runs=1, warmup=0, seed=seed).rows:
                if row.runtime == "faulty":
                    caught[row.asked.options["fault"]] += row.status == "wrong"
                elif row.check.tolerance:
                    used.append((row.check.error or 0) / row.check.tolerance)
                    false_wrong += row.status == "wrong"
                    if row.status == "wrong":
                        print(f"{row.id}, seed {seed}: {row.reason}", file=sys.stderr)
        cells = [f"{caught[fault]}/{seeds}" if fault in faults else "" for fault in FAULTS]
        print(f"| {name} | {max(used):.2f} | {false_wrong} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
