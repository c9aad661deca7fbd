"""Install a program from conda-forge into a folder, on a machine that has no conda.

usage: conda_install.py FOLDER SPEC [PLATFORM]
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
    folder, spec, *other_platform = sys.argv[1:]
    platform = other_platform[0] if other_platform else str(rattler.Platform.current())
    machine = rattler.VirtualPackage.detect()
    records = asyncio.run(
        rattler.solve(["conda-forge"], [spec], platforms=[platform, "noarch"], virtual_packages=machine)
    )
    asyncio.run(rattler.install(records, folder, show_progress=False))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
