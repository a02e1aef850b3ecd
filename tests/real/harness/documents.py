"""The code in the project's Markdown pages."""

import re

from . import ROOT


def code_blocks(page: str, language: str) -> dict[str, list[str]]:
    """A page's blocks in that language, by the heading above them."""
    blocks: dict[str, list[str]] = {}
    heading = ""
    for found in re.finditer(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        if found[1]:
            heading = found[1]
        elif found[2] == language:
            blocks.setdefault(heading, []).append(found[3])
    return blocks
