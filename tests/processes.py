"""Running a program in a Python of its own."""

import os
import subprocess
import sys


def start(program, *arguments, **environment):
    command = [sys.executable, "-c", program, *arguments]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.Popen(
        command, env=inherited | environment, cwd=environment.get("PYTHONPATH"), text=True, **pipes
    )


def printed(process):
    out, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return out.strip()
