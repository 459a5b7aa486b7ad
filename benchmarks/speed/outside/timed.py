"""Print a command's wall seconds, CPU seconds, peak MiB and exit status: timed.py LIMIT COMMAND...

A forked child starts with its parent's peak memory, so this small process stands between them.
"""

import os
import signal
import subprocess
import sys
import time

started = time.perf_counter()
process = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
signal.signal(signal.SIGALRM, lambda *_: os.kill(process.pid, signal.SIGKILL))
signal.alarm(int(sys.argv[1]))
_, status, usage = os.wait4(process.pid, 0)
seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(seconds, cpu, mib, os.waitstatus_to_exitcode(status))
