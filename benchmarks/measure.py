"""Run a command, and print its output, wall time and peak resident memory as JSON."""

import json
import resource
import subprocess
import sys
import time

started = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=False)
seconds = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps({"stdout": done.stdout, "wall_seconds": seconds, "peak_mib": peak}))
sys.exit(done.returncode)
