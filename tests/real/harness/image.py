"""The Dockerfile, followed without a container engine."""

import json
from pathlib import Path

from . import ROOT
from .process import Word


def instructions(keyword: str) -> list[str]:
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    return [line.removeprefix(f"{keyword} ") for line in lines if line.startswith(f"{keyword} ")]


def entrypoint(root: Path, user: str | None = None) -> list[Word]:
    """The command that starts the image's program inside `root`, by default as the image's user."""
    [program], [image_user] = instructions("ENTRYPOINT"), instructions("USER")
    return ["chroot", f"--userspec={user or image_user}", "--groups=", root, *json.loads(program)]
