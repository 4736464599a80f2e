"""This process's peak memory, on each operating system."""

from __future__ import annotations

import ctypes
import re
import sys


def peak_rss_bytes() -> int | None:
    if sys.platform == "win32":
        # PROCESS_MEMORY_COUNTERS is two 32-bit fields, then eight sizes, of which the peak is the first.
        counters = (ctypes.c_uint64 * 9)()
        this_process = ctypes.c_void_p(-1)
        ok = ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return int(counters[1]) if ok else None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would include the peak of the process that started this one.
    try:
        with open("/proc/self/status", "rb") as status:
            found = re.search(rb"VmHWM:\s*(\d+) kB", status.read())
    except OSError:
        return None
    return int(found[1]) * 1024 if found else None
