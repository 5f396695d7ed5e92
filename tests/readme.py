"""Extract code and tables from the README, so that tests run the documented code."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
TEXT = (ROOT / "README.md").read_text(encoding="utf-8")


def find_code_blocks(substring):
    """Return the fenced code blocks that contain substring."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE)
    return [block for block in blocks if substring in block]


def find_code_block(substring):
    [block] = find_code_blocks(substring)
    return block


def run_recipe(substring, suffix="", **namespace):
    """Execute a code block, followed by suffix, in namespace and return it."""
    exec(find_code_block(substring) + suffix, namespace)
    return namespace


def load_recipe(name):
    """Return a README function or class, defined in an empty namespace."""
    keyword = "def" if name.islower() else "class"
    return run_recipe(f"{keyword} {name}(")[name]


def find_inline_code(prefix):
    """Return the only distinct inline code span that starts with prefix."""
    [code] = set(re.findall(rf"`({re.escape(prefix)}[^`]*)`", TEXT))
    return code


def find_table_row(substring):
    """Return the cells of the only table row that contains substring."""
    [row] = [row for row in TEXT.splitlines() if row[:1] == "|" and substring in row]
    return [cell.strip(" `") for cell in row.split("|")[1:-1]]
