"""TFLite's benchmark APK: benchmark_model inside an app, which Android schedules as one."""

import re
import shlex

from edgegauge.programs.benchmark_model import BenchmarkModel
from edgegauge.programs.benchmark_model_log import LAST_WORDS
from edgegauge.programs.program import Call, Invocation, UnfitError

PACKAGE = "org.tensorflow.lite.benchmark"
LAST_LINES = f"nference timings in us|{LAST_WORDS}|Fatal signal|FATAL EXCEPTION"


class TfliteApk(BenchmarkModel):
    name = "the benchmark app"
    context = "app"
    # Its table follows the line at which reading stops.
    profile_flag = ""
    has_help = pinnable = False
    chooses_cores = "Android chooses an app's cores; leave out --cpus"
    # It splits its arguments at spaces, and this gives the model a plain name.
    takes_folder = True
    install_script = (
        "command -v pm || { echo 'an app needs Android; add --target adb'; exit 1; }; "
        'pm install -r -d -g "$1"'
    )
    stop_script = f"am force-stop {PACKAGE}"

    def is_named(self, file_name: str) -> bool:
        return file_name.endswith(".apk")

    def invocation(self, call: Call) -> Invocation:
        """Without outputs: an app may read the shell's folder, and not write to it."""
        arguments = super().invocation(call).arguments
        if spaced := next((word for word in arguments if re.search(r"\s", word)), None):
            raise UnfitError(f"{self.name} cannot take an argument with a space: {spaced}")
        kept = [word for word in arguments if not word.startswith("--output_filepath")]
        return Invocation(kept)

    def command(self, path: str, arguments: list[str]) -> list[str]:
        """Only lines of the new process count, or an earlier run's times could be read again."""
        start = ["am", "start", "-S", "-n", f"{PACKAGE}/.BenchmarkModelActivity"]
        steps = (
            "since=$(date +%s).000",
            f"{shlex.join([*start, '--es', 'args', ' '.join(arguments)])} || exit",
            f"until pid=$(pidof -s {PACKAGE}); do sleep 0.1; done",
            f'logcat --pid="$pid" -T "$since" --print -m 1 -e {shlex.quote(LAST_LINES)}',
            self.stop_script,
        )
        return ["sh", "-c", "; ".join(steps)]


class LiteRtPrograms(BenchmarkModel):
    """benchmark_model, or the app where the user's file is one."""

    alternatives = (TfliteApk(),)
