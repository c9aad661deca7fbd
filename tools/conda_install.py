"""Install a program from conda-forge into a folder, on a machine that has no conda.

usage: conda_install.py FOLDER SPEC
"""

import asyncio
import importlib
import os
import subprocess
import sys

if __name__ == "__main__":
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "py-rattler"], check=True)
    importlib.invalidate_caches()
    rattler = importlib.import_module("rattler")
    records = asyncio.run(
        rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect())
    )
    asyncio.run(rattler.install(records, sys.argv[1], show_progress=False))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
