"""llama.cpp's llama-bench, as the worker of one phase at a time."""

from edgegauge.programs.llama_bench_log import SIGNATURE, Unread, read_tests
from edgegauge.programs.program import NO_TIME, Call, Invocation, Program, Result, UnfitError, find
from edgegauge.worker.llm import llama_cpp


class LlamaBench(Program):
    name = "llama-bench"
    runtime = llama_cpp.RUNTIME
    signature = SIGNATURE
    names_backend = True
    limits = (
        "feeds random tokens, allocates only the context that a phase fills, and does not say "
        "which instruction sets its build uses"
    )

    def invocation(self, call: Call) -> Invocation:
        options, depth = call.options, int(call.inputs["start"])
        if "," in call.model:
            raise UnfitError(f"{self.name} cannot take a model from a path with a comma")
        if "context" in options:
            raise UnfitError(f"{self.name} allocates just what a test needs; leave out context=")
        if depth and "--n-depth" not in call.help_text:
            raise UnfitError(f"this {self.name} cannot decode after a prompt. Use a later build")
        tokens = len(call.inputs["ids"]) - depth
        flags: dict[str, object] = {"-m": call.model, "-r": call.calls, "-o": "json"}
        flags |= {"-p": 0, "-n": tokens, "-d": depth} if depth else {"-p": tokens, "-n": 0}
        flags |= {"-ctk": options["cache"], "-ctv": options["cache"]}
        if options["flash_attention"] != "auto" or options["cache"].startswith("q"):
            flags["-fa"] = int(options["flash_attention"] != "off")
        flags["-ngl"] = llama_cpp.ALL_LAYERS if call.backend == "gpu" else 0
        if call.backend == "cpu" and "--no-op-offload" in call.help_text:
            flags["-nopo"] = 1
        if call.threads:
            flags["-t"] = call.threads
        return Invocation([str(word) for pair in flags.items() for word in pair])

    def parse(self, text: str) -> list[Result]:
        results = [
            Result().refuse("failed", test.reason)
            if isinstance(test, Unread)
            else Result(
                version=test.version,
                backend=test.backend,
                device=test.device,
                mean=test.mean_ns / 1e6,
                times=[ns / 1e6 for ns in test.samples_ns],
                resolution=1e-6,
            )
            for test in read_tests(text)
        ]
        return results or [Result().refuse("failed", find(r"error: (.+)", text) or NO_TIME)]
