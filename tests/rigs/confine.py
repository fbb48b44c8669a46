"""Runs a command to which the kernel refuses vsock: no network namespace is sure to contain that.

Usage: python confine.py COMMAND...
"""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys

SOCKET_CALL = {"x86_64": 41, "aarch64": 198}[platform.machine()]
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, FIRST_ARGUMENT = 0, 16
FAIL_WITH, ALLOW = 0x0005_0000, 0x7FFF_0000
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER = 1, 22, 38, 2

PROGRAM = [
    (LOAD, 0, 0, CALL_NUMBER),
    (JUMP_IF_EQUAL, 0, 3, SOCKET_CALL),
    (LOAD, 0, 0, FIRST_ARGUMENT),
    (JUMP_IF_EQUAL, 0, 1, socket.AF_VSOCK),
    (RETURN, 0, 0, FAIL_WITH | errno.EAFNOSUPPORT),
    (RETURN, 0, 0, ALLOW),
]

if __name__ == "__main__":
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in PROGRAM))
    program = struct.pack("HP", len(PROGRAM), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    # The daemons must not outlive a test run that is killed.
    prctl(PR_SET_PDEATHSIG, 9)
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(PR_SET_SECCOMP, FILTER, program):
        sys.exit("the seccomp filter was refused")
    os.execvp(sys.argv[1], sys.argv[1:])
