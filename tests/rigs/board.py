"""sshd on loopback. Its hosts differ in what the user's ssh config sets for each.

board has this Python and its runtimes, fresh has the system's Python and none, bare has no Python,
and arm is bare too, and runs the aarch64 build under qemu-user.
"""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from rigs.rig import AS_USER, Rig, write_script

ARM_CORE = "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd0b\n\n"


class Board(Rig):
    target, daemon = "ssh:board", "sshd: pi"

    def __init__(self, folder, tools):
        super().__init__(folder)
        self.files = f"{folder}/disk/board/edgegauge-device"
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        for key in ("host", "user"):
            subprocess.check_call(["ssh-keygen", "-qted25519", "-N", "", "-f", folder / key])
        (folder / "disk").mkdir()
        (folder / "passwd").write_text(f"pi:x:2000:2000::{folder}/disk:/bin/sh\n")
        (folder / "known_hosts").write_text(f"board {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nAcceptEnv *\n"
            "KbdInteractiveAuthentication no\n"
            # sshd takes no PATH from a client. The echo is a login banner, as boards have.
            'ForceCommand echo Welcome; PATH=$ITS_PATH exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        self._write_client_config(port, tools / "armnn/arm64")
        write_script(self.bin / "ssh", f'exec {shutil.which("ssh")} -F {folder}/ssh_config "$@"')
        self.start(
            f"""mount --bind passwd /etc/passwd; mount --bind sys /sys
            mount -t tmpfs -o size=600m tmpfs disk
            {AS_USER} {tools}/sshd/usr/sbin/sshd -D -e -f {folder}/sshd_config &
            wait"""
        )

    def _write_client_config(self, port, arm_tree):
        folder, system = self.folder, "/usr/bin:/bin"
        write_script(folder / "no-python/python3", "exit 127")
        write_script(folder / "arm/uname", '/usr/bin/uname "$@" | sed s/x86_64/aarch64/')
        # Under qemu-user the runtimes crash on an x86 /proc/cpuinfo.
        (folder / "arm/proc").mkdir()
        cpuinfo = "".join(map(ARM_CORE.format, range(os.cpu_count())))
        (folder / "arm/proc/cpuinfo").write_text(cpuinfo)
        (folder / "arm/lib").symlink_to(arm_tree / "usr/lib")
        qemu = f"qemu-aarch64-static -cpu cortex-a76 -L {folder}/arm"
        settings = {
            "board": f"PATH={Path(sys.executable).parent}:{system}",
            "fresh": f"PATH={system}",
            "bare": f"PATH={folder}/no-python:{system}",
            "arm": f'PATH={folder}/arm:{folder}/no-python:{system} "EDGEGAUGE_EMULATOR={qemu}"',
        }
        hosts = "".join(
            f"Host {name}\nSetEnv ITS_{text} EDGEGAUGE_DEVICE_DIR={folder}/disk/{name}\n"
            for name, text in settings.items()
        )
        (folder / "ssh_config").write_text(
            f"{hosts}Host stranger\nHostKeyAlias stranger\n"
            f"Host *\nHostName 127.0.0.1\nPort {port}\nUser pi\nIdentityFile {folder}/user\n"
            f"IdentityAgent none\nHostKeyAlias board\nUserKnownHostsFile {folder}/known_hosts\n"
            "KexAlgorithms curve25519-sha256\n"
        )

    def heat(self, celsius, throttling=False):
        self.write("class/thermal/thermal_zone0/type", "cpu-thermal")
        self.write("class/thermal/thermal_zone0/temp", round(1000 * celsius))
        self.write("class/thermal/cooling_device0/type", "cpufreq-cpu0")
        self.write("class/thermal/cooling_device0/cur_state", int(throttling))

    def connect(self):
        return self.shell("echo ready").stdout.endswith("ready\n")

    def shell_command(self, line):
        return [self.bin / "ssh", "board", line]

    def cut_connection(self):
        for session in self.processes(self.daemon):
            session.kill()
