"""The source file works standalone: copied under another name, or inside a script."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cosine_decay

SOURCE = Path(cosine_decay.__file__).read_text(encoding="utf-8")


def run_script(script, directory):
    command = [sys.executable, "-E", "-S", "-c", script]
    return subprocess.check_output(command, cwd=directory, text=True)


@pytest.mark.parametrize(
    "import_source",
    [
        "import vendored as module",
        "from importlib import util\n"
        "spec = util.spec_from_file_location('by_path', 'vendored.py')\n"
        "module = util.module_from_spec(spec)\n"
        "spec.loader.exec_module(module)",
    ],
    ids=["imported", "by path"],
)
def test_vendored_file_works_under_another_name(tmp_path, import_source):
    shutil.copy(cosine_decay.__file__, tmp_path / "vendored.py")
    script = f"{import_source}\nprint(module.CosineDecayScheduler(0.1, 100).get_lr(25))"
    assert run_script(script, tmp_path) == "0.0854\n"


def test_vendored_source_preserves_star_import(tmp_path):
    (tmp_path / "utils.py").write_text(f"{SOURCE}\nPEAK_LR = 0.1\n", encoding="utf-8")
    script = "from utils import *\nprint(CosineDecayScheduler(PEAK_LR, 100).get_lr(25))"
    assert run_script(script, tmp_path) == "0.0854\n"


def test_vendored_source_tolerates_shadowed_stdlib_names(tmp_path):
    script = f"""{SOURCE}
for name in dir(math) + dir(dataclasses):
    if name.islower() and not name.startswith("_") and not hasattr(__builtins__, name):
        globals()[name] = 3
for T_mult in (1, 2):
    schedule = CosineDecayScheduler(0.1, 100, cycles=3, T_mult=T_mult)
    print(*map(schedule.get_lr, (25, "150", 99.0)))
"""
    assert run_script(script, tmp_path) == "0.0854 0.05 0.0\n0.0854 0.0854 0.0\n"
