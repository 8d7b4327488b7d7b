"""Programs of others that the tests run, each built once from a folder here and kept in .cache."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent


def built(name, *command):
    """A copy of the folder in which the command has run."""
    sources = [file for file in sorted((HERE / name).iterdir()) if file.is_file() and file.suffix != ".py"]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]
    home = HERE.parents[1] / ".cache" / f"{name}-{digest}"
    with FileLock(home.with_suffix(".lock")):
        if not home.exists():
            partial = shutil.copytree(HERE / name, home.with_suffix(".partial"), dirs_exist_ok=True)
            subprocess.run(command, cwd=partial, check=True)
            partial.rename(home)
    return home
