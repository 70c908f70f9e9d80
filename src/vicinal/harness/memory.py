"""How much memory this process is using, compiled libraries' own allocations included."""

import ctypes
import mmap
import os
import subprocess
import sys
from pathlib import Path


def resident_bytes() -> int:
    """The resident size, after handing freed memory back to the system where libc can."""
    if sys.platform == "win32":
        # PROCESS_MEMORY_COUNTERS is nine words long, and the third is the working set.
        counters, this_process = (ctypes.c_size_t * 9)(), ctypes.c_void_p(-1)
        ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return counters[2]
    if sys.platform != "linux":
        return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())]))
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return mmap.PAGESIZE * int(Path("/proc/self/statm").read_text().split()[1])
