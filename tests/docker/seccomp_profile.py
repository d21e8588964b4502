"""Docker's seccomp profile, as it applies to a container with no capability, and compiled by libseccomp."""

import ctypes
import json
import platform
from pathlib import Path
from typing import Any

ALLOW, ERRNO, KILL_PROCESS = 0x7FFF0000, 0x00050000, 0x80000000
OPERATORS = ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]  # enum scmp_compare, from 1
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]

Rule = dict[str, Any]


class Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    ]


def applies(rule: Rule) -> bool:
    """A `minKernel` always holds: the daemon needs a newer kernel than any that the profile names."""
    includes, excludes = rule.get("includes") or {}, rule.get("excludes") or {}
    return (
        not includes.get("caps")
        and ARCH in (includes.get("arches") or [ARCH])
        and ARCH not in (excludes.get("arches") or [])
    )


def read_rules(profile: Path) -> list[Rule]:
    return [rule for rule in json.loads(profile.read_text())["syscalls"] if applies(rule)]


def comparison(condition: dict[str, Any]) -> Comparison:
    operator = OPERATORS.index(condition["op"].removeprefix("SCMP_CMP_")) + 1
    return Comparison(condition["index"], operator, condition["value"], condition.get("valueTwo", 0))


def write_filter(rules: list[Rule], path: Path) -> None:
    """Docker answers an unlisted call with EPERM, which a program may hide. This filter kills instead."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(KILL_PROCESS))

    for rule in rules:
        action = ALLOW if rule["action"] == "SCMP_ACT_ALLOW" else ERRNO | rule["errnoRet"]
        conditions = [comparison(condition) for condition in rule.get("args") or []]
        array = (Comparison * len(conditions))(*conditions)
        for name in rule["names"]:
            number = library.seccomp_syscall_resolve_name(name.encode())
            # Below 0 is a call of another architecture, or one newer than libseccomp.
            if number >= 0 and library.seccomp_rule_add_array(context, action, number, len(array), array):
                raise ValueError(f"libseccomp refuses the profile's rule for {name}")
    with path.open("wb") as file:
        if library.seccomp_export_bpf(context, file.fileno()):
            raise OSError(f"cannot write {path}")
    library.seccomp_release(context)
