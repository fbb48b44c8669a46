"""Stands in for the makers' programs, which no registry has: `stand_in.py PROGRAM ARGUMENT...`.

It refuses flags that the real one lacks, reads and writes files as the real one does, and computes
with LiteRT on the model that STAND_IN_MODEL names. The times are made up. STAND_IN_REPLAY names a
file to print in place of all that, and STAND_IN_FAULT=garbage spoils the outputs.
"""

import argparse
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def compute(values):
    interpreter = Interpreter(os.environ["STAND_IN_MODEL"])
    interpreter.allocate_tensors()
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(given["index"], np.asarray(values, "f").reshape(given["shape"]))
    interpreter.invoke()
    result = interpreter.get_tensor(taken["index"]).ravel()
    return result[::-1].copy() if os.environ.get("STAND_IN_FAULT") == "garbage" else result


def flags(arguments, required, optional="", switches="", positional=""):
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    for name in positional.split():
        parser.add_argument(name)
    for name in (*required.split(), *optional.split()):
        parser.add_argument(name, required=name in required.split())
    for name in switches.split():
        parser.add_argument(name, action="store_true")
    return vars(parser.parse_args(arguments))


def mace_run(arguments):
    given = flags(
        arguments,
        "--model_file --model_data_file --input_node --input_shape --output_node --output_shape "
        "--input_file --output_file",
        "--model_name --input_data_format --output_data_format --round --num_threads "
        "--cpu_affinity_policy --input_data_type --output_data_type",
    )
    assert Path(given["model_file"]).is_file() and Path(given["model_data_file"]).is_file()
    names = [
        given[key]
        for key in ("input_node", "input_shape", "input_data_format", "output_node", "output_shape")
    ]
    assert names == ["input_1", "1,32,32,3", "NHWC", "Identity", "1,10"], names
    compute(np.fromfile(given["input_file"] + "_input_1", "f")).tofile(
        given["output_file"] + "_Identity"
    )
    return Path(os.environ["STAND_IN_TRANSCRIPTS"], "mace_run/2024-cpu-plain.txt").read_text()


def execute_network(arguments):
    given = flags(
        arguments,
        "-m -c -d",
        "--iterations -T -w -b --number-of-threads",
        "--do-not-print-output --fp16-turbo-mode --enable-fast-math",
    )
    if given["T"] != "parser":
        sys.exit("Fatal: Not built with Arm NN Tensorflow-Lite delegate support.")
    if "CpuRef" not in given["c"].split(","):
        sys.exit("Info: ArmNN v33.0.0\nFatal: None of the preferred backends are supported.")
    result = compute(np.loadtxt(given["d"]))
    if given["w"] and not given["do_not_print_output"]:
        Path(given["w"]).write_text("logits, Float32 : " + " ".join(f"{v:g}" for v in result))
    times = [90, *[4] * (int(given["iterations"]) - 1)]
    calls = "".join(
        f"Info: Execution time: 1.00 ms.\nInfo: Inference time: {t:.2f} ms\n\n" for t in times
    )
    return "Info: ArmNN v33.0.0\nInfo: Initialization time: 7.00 ms.\n" + calls


def benchmark_bin(arguments):
    given = flags(
        arguments,
        "--optimized_model_file --backend --input_shape",
        "--input_data_path --output_data_path --warmup --repeats --threads --power_mode",
    )
    assert Path(given["optimized_model_file"]).read_bytes()[:2] == b"\2\0"
    planar = np.loadtxt(given["input_data_path"]).reshape(
        *map(int, given["input_shape"].split(","))
    )
    np.savetxt(given["output_data_path"], compute(planar.transpose(0, 2, 3, 1)), "%g")
    return (
        f"======= Model Info =======\nwarmup: {given['warmup']}\nrepeats: {given['repeats']}\n"
        f"backend: {given['backend']}\ncpu precision: fp32\n======= Perf Info =======\n"
        "init  = 6.000\nfirst = 9.000\nmin   = 3.000\nmax   = 5.000\navg   = 4.000\n"
    )


def onert_run(arguments):
    given = flags(
        arguments, "-r -w --load:raw --dump:raw", "-v --shape_prepare", positional="model"
    )
    if "cpu" not in os.environ["BACKENDS"].split(";"):
        sys.exit("Error during model prepare : No loaded backends available.")
    compute(np.fromfile(given["load:raw"] + ".0", "f")).tofile(given["dump:raw"] + ".0")
    lines = [f"... warmup {n + 1} takes 9.000 ms" for n in range(int(given["w"]))]
    lines += [f"... run {n + 1} takes 4.000 ms" for n in range(int(given["r"]))]
    lines += [
        "MODEL_LOAD   takes 6.000 ms",
        "PREPARE      takes 2.000 ms",
        "EXECUTE      takes 4.000 ms",
    ]
    return "\n".join([*lines, "- GEOMEAN  :  4.000 ms", "RSS", "- EXECUTE      takes 9999 kb"])


def benchmark_model(arguments):
    given = flags(
        arguments,
        "--graph --num_runs --min_secs --warmup_min_secs --use_xnnpack",
        "--num_threads --warmup_runs --use_gpu --gpu_precision_loss_allowed --use_nnapi "
        "--nnapi_allow_fp16 --input_layer --input_layer_shape --input_layer_value_files "
        "--output_filepath --enable_op_profiling",
    )
    name, path = re.split("(?<!:):(?!:)", given["input_layer_value_files"])
    assert name.replace("::", ":") == given["input_layer"]
    compute(np.fromfile(path, "f")).tofile(given["output_filepath"])
    lines = ["STARTING!"]
    if given["use_nnapi"] == "true":
        lines += ["Use NNAPI: [1]", "Though NNAPI delegate is explicitly applied, the model graph "
                  "will not be executed by the delegate."]  # fmt: skip
    elif given["use_gpu"] == "true":
        lines += [
            "Use gpu: [1]",
            "Replacing 2 out of 3 node(s) with delegate (TfLiteGpuDelegateV2)",
        ]
    lines += [
        "count=1 curr=9000",
        f"count={given['num_runs']} first=4100 curr=4000 min=3000 max=5000 avg=4000 std=9",
        "Inference timings in us: Init: 6000, First inference: 9000, Warmup (avg): 9000, "
        "Inference (avg): 4000",
    ]
    table = [
        "Operator-wise Profiling Info for Regular Benchmark Runs:",
        "====== Run Order ======",
        "\t[node type]\t[first]\t[avg ms]\t[times called]\t[Name]",
        "\tCONV_2D\t3.1\t3.000\t1\t[features]:0",
        "\tCONV_2D\t1.1\t0.900\t1\t[scores]:1",
    ] * bool(given["enable_op_profiling"])
    return "\n".join([*(f"INFO: {line}" for line in lines), *table])


def benchncnn(arguments):
    loops, threads, _, gpu, cooling, param, shape = arguments
    assert (cooling, shape) == ("0", "shape=[24,24,3]") and Path(
        param.removeprefix("param=")
    ).is_file()
    settings = f"loop_count = {loops}\nnum_threads = {threads}\ngpu_device = {gpu}\n"
    return settings + "  model.param  min =    3.00  max =    5.00  avg =    4.00"


def benchmark_out(arguments):
    folder, loops, _, forward, threads, precision = arguments
    (model,) = Path(folder).iterdir()
    title = {"0": "CPU", "3": "OpenCL", "7": "Vulkan"}[forward]
    lines = [
        f"Forward type: {title} thread={threads} precision={precision}",
        f"Benchmarking... loop = {loops}",
    ]
    lines += ["Can't Find type=3 backend, use 0 instead"] * (forward == "3")
    return "\n".join(
        [*lines, f"[ - ] {model.name}    max =    5.000 ms  min =    3.000 ms  avg =    4.000 ms"]
    )


def modulebasic(arguments):
    model, folder, _, forward, _, _, _ = arguments
    lines = [f"Test {model} from input info: {folder}", f"Use extra forward type: {forward}"]
    if forward != "0":
        return "\n".join([*lines, f"Can't Find type={forward} backend, use {forward} instead"])
    (given,) = json.loads(Path(folder, "input.json").read_text())["inputs"]
    values = np.loadtxt(Path(folder, f"{given['name']}.txt")).reshape(given["shape"])
    values = values.transpose(0, 2, 3, 1) if given["shape"][1] == 3 else values
    # The real program says nothing where that folder is missing.
    if Path("output").is_dir():
        np.savetxt("output/0_0.txt", compute(values), "%g")
    return "\n".join([*lines, "Avg= 4.000000 ms, min= 3.000000 ms, max= 5.000000 ms"])


def executor_runner(arguments):
    given = flags(
        arguments, "--model_path --inputs --num_executions --output_file", "--cpu_threads"
    )
    compute(np.fromfile(given["inputs"], "f")).tofile(f"{given['output_file']}-0.bin")
    count = int(given["num_executions"])
    lines = [
        f"Model file {given['model_path']} is loaded.",
        *(f"Iteration {n + 1} of {count}: {4 if n else 9:f} ms" for n in range(count)),
        f"Model executed successfully {count} time(s) in {4 * count + 5:f} ms.",
    ]
    return "\n".join(f"I 00:00:00.001 executorch:executor_runner.cpp:1] {each}" for each in lines)


def perf_test(arguments):
    given = flags(arguments, "-e -m -r", "-x -o -S -f -i", "-s -I -v", positional="model")
    assert Path(given["model"]).is_file()
    lines = [
        "Session creation time cost: 0.006 s",
        f"Total inference requests: {given['r']}",
        "Average inference time cost total: 4 ms",
    ]
    if given["v"] and given["e"] == "nnapi":
        lines.insert(
            0, "[V:onnxruntime] All nodes placed on [CPUExecutionProvider]. Number of nodes: 3"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    program, *rest = sys.argv[1:]
    if replay := os.environ.get("STAND_IN_REPLAY"):
        print(Path(replay).read_text(), end="", flush=True)
        sys.exit(int(os.environ.get("STAND_IN_STATUS", "0")))
    print("usage" if rest == ["--help"] else globals()[program](rest))
