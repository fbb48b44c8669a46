"""adbd with mksh and toybox, in a chroot with no Python and no network but its own loopback.

It has glibc and not bionic, so it runs the Linux build of the native worker. getprop and dumpsys
are stand-ins.
"""

import subprocess

from rigs.rig import AS_USER, Rig, write_script

SERIAL = "127.0.0.1:5555"
PROPERTIES = "[ro.build.version.release]: [15]\n[ro.product.model]: [Test phone]"
THERMAL = """Thermal Status: {status}
Cached temperatures:
\tTemperature{{mValue=99.0, mType=0, mName=CPU, mStatus=0}}
HAL Ready: true
Current temperatures from HAL:
\tTemperature{{mValue={celsius}, mType=0, mName=CPU, mStatus={status}}}
\tTemperature{{mValue=31.5, mType=3, mName=skin, mStatus=0}}"""
BATTERY = "  USB powered: true\n  present: true\n  level: {}\n  scale: 100\n  temperature: 290"


class Phone(Rig):
    target, daemon = f"adb:{SERIAL}", "platform-tools/adbd"
    files = "/data/local/tmp/edgegauge"

    def __init__(self, folder, tree):
        super().__init__(folder)
        self.programs = folder / "root/system/bin"
        libraries = next(tree.glob("usr/lib/*-linux-gnu"))
        search = f"{libraries}:{libraries}/android"
        load = f"{next(libraries.glob('ld-linux*'))} --library-path {search}"
        self._lay_out(subprocess.getoutput(f"{load} {tree}/usr/bin/toybox").split())
        quiet = f"ADB_MDNS=0 ADB_USB=0 ADB_EMU=0 HOME={folder}"
        write_script(
            self.bin / "adb",
            f"export {quiet} ADB_SERVER_SOCKET=localfilesystem:{folder}/socket\n"
            f'exec {load} {tree}/usr/lib/android-sdk/platform-tools/adb "$@"',
        )
        adbd = "/usr/lib/android-sdk/platform-tools/adbd"
        self.start(
            f"""{load} {tree}/usr/bin/toybox ifconfig lo up
            mount --bind {tree}/usr root/usr; mount --bind sys root/sys; mount --rbind /dev root/dev
            mount -t proc proc root/proc; mount -t tmpfs -o size=400m tmpfs root/data/local/tmp
            {AS_USER} --root=root /system/bin/env -i PATH=/system/bin {adbd} &
            bin/adb nodaemon server &
            wait""",
            "--net",
        )

    def _lay_out(self, toys):
        root = self.folder / "root"
        for name in ("usr", "sys", "dev", "proc", "etc", "data/local/tmp", "system/bin"):
            (root / name).mkdir(parents=True)
        for name, to in (("lib", "usr/lib"), ("lib64", "usr/lib64"), ("bin", "system/bin")):
            (root / name).symlink_to(to)
        for toy in {*toys} - {"sh"}:
            (self.programs / toy).symlink_to("/usr/bin/toybox")
        (self.programs / "sh").symlink_to("/usr/bin/mksh")
        (root / "etc/passwd").write_text("shell:x:2000:2000::/:/bin/sh\n")
        write_script(self.programs / "getprop", "cat /sys/properties")
        write_script(self.programs / "dumpsys", 'cat "/sys/dumpsys/$1"')

    def reset_hardware(self):
        super().reset_hardware()
        self.write("properties", PROPERTIES)
        self.charge(80)

    def heat(self, celsius, throttling=False):
        self.write("dumpsys/thermalservice", THERMAL.format(celsius=celsius, status=2 * throttling))

    def charge(self, percent):
        self.write("dumpsys/battery", BATTERY.format(percent))

    def adb(self, *arguments):
        return subprocess.run([self.bin / "adb", *arguments], capture_output=True, text=True)

    def connect(self):
        # Or the client would start a server of its own, outside the namespace.
        if not (self.folder / "socket").exists():
            return False
        self.adb("connect", SERIAL)
        return self.shell("echo ready").stdout == "ready\n"

    def shell_command(self, line):
        return [self.bin / "adb", "-s", SERIAL, "shell", line]

    def cut_connection(self):
        self.adb("disconnect", SERIAL)
