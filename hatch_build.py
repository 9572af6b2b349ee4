"""Compile the sampler while the package is built, so that the first fit need not wait for it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILT = "proxyrank/models/gibbs/built"

COMPILE = "from proxyrank.models.gibbs.sweep import compiled_sweeps; compiled_sweeps()"


class CompileSampler(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as cache:
            command, environment = [sys.executable, "-c", COMPILE], {"NUMBA_CACHE_DIR": cache}
            subprocess.run(command, cwd=self.root, env=os.environ | environment, check=True)
            (folder,) = Path(cache).iterdir()
            shutil.rmtree(Path(self.root, BUILT), ignore_errors=True)
            shutil.copytree(folder, Path(self.root, BUILT))
        build_data["artifacts"].append(f"/{BUILT}")
