"""The examples in the README and the docstrings produce their documented output."""

import doctest
import math
import os
import re
import subprocess
import sys
import tomllib

import pytest
import readme
from reference import approx_relative

import cosine_decay
from cosine_decay import CosineDecayScheduler


def test_docstring_examples_pass():
    failed, attempted = doctest.testmod(cosine_decay)
    assert attempted > failed == 0


def test_docstring_version_matches_pyproject():
    pyproject = (readme.ROOT / "pyproject.toml").read_text(encoding="utf-8")
    version = tomllib.loads(pyproject)["project"]["version"]
    assert f"cosine_decay {version}. " in cosine_decay.__doc__


def test_readme_examples_pass():
    source = "".join(readme.find_code_blocks(">>> "))
    example = doctest.DocTestParser().get_doctest(source, {}, "README", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_readme_links_match_headings():
    headings = re.findall(r"^##+ (.*)", readme.TEXT.lower(), re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings}
    links = set(re.findall(r"\]\(#(.*?)\)", readme.TEXT))
    assert links
    assert links <= anchors


def test_readme_formula_matches_lr_at():
    formula = readme.find_code_block("min_lr + 0.5")
    schedule = CosineDecayScheduler(0.5, 110, 0.2, warmup=10)
    for step in range(10, 111):
        namespace = {**vars(schedule), "step": step, "cos": math.cos, "pi": math.pi}
        assert schedule.lr_at(step) == approx_relative(eval(formula, namespace))


def test_readme_method_table_matches_methods():
    schedule = eval(readme.find_inline_code("CosineDecayScheduler(3e-4"))
    rows = re.findall(r"^\| \d.*", readme.TEXT, re.MULTILINE)
    actual = [[float(cell) for cell in row.split("|")[1:-1]] for row in rows]
    with pytest.warns(RuntimeWarning):
        assert actual == [
            [
                step,
                float(f"{schedule.lr_at(step):.4e}"),
                schedule.get_lr(step),
                round(schedule.factor_at(step), 4),
            ]
            for step in (0, 500, 1000)
        ]


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("schedule.lr_at(step %", [0, 2, 4, 3, 1] * 2),
        ("schedule.lr_at(min(", [0, 2, 4, 4, 4, 4, 3, 1, 0, 0]),
    ],
    ids=["warmup in every cycle", "hold phase"],
)
def test_readme_schedule_variants_match_expected_lrs(prefix, expected):
    code = readme.find_inline_code(prefix)
    schedule = CosineDecayScheduler(4, 5, warmup=2)
    actual = [
        eval(code, {"schedule": schedule, "hold_steps": 3, "step": step})
        for step in range(10)
    ]
    assert actual == approx_relative(expected)


def test_readme_command_prints_lr():
    command = readme.find_code_block("PYTHONPATH=src")
    environment = {"PATH": os.path.dirname(sys.executable)}
    output = subprocess.check_output(
        command, shell=True, cwd=readme.ROOT, env=environment, text=True
    )
    assert output == "0.0854\n"
