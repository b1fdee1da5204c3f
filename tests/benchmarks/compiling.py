"""What each kernel takes to compile in a process that has compiled no other, beside its price.

python -m tests.benchmarks.compiling [WORDS ...]
"""

import os
import subprocess
import sys
import tempfile

from pgm.warming import kernels_for

PROGRAM = """
import sys, time
from pgm.warming import kernels_for
kernels = {each.source.name: each for each in kernels_for(None)}
kernels["taggers.training.likelihood._add_at"].load()  # so that Numba is set up
start = time.process_time()
kernels[sys.argv[1]].load()
print(time.process_time() - start)
"""


def seconds_to_compile(name):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return float(
            subprocess.check_output([sys.executable, "-c", PROGRAM, name], env=environment)
        )


if __name__ == "__main__":
    print("| kernel | seconds | its price |\n|---|---|---|")
    for kernel in kernels_for(None):
        name = kernel.source.name
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            print(
                f"| {name} | {seconds_to_compile(name):.2f} | {kernel.compile_seconds} |",
                flush=True,
            )
