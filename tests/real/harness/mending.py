"""What an HTTP output must make of an event, worked out without audit-proc."""

import json
import math
from typing import Any

from .rows import SURROGATE, Event

MAX_DEPTH = 29


def mended(line: bytes) -> Event:
    def number(text: str) -> float | str:
        return float(text) if math.isfinite(float(text)) else text

    def mend(value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return SURROGATE.sub("\ufffd", value)
        if isinstance(value, dict | list) and depth == MAX_DEPTH:
            return json.dumps(value, separators=(",", ":"))
        if isinstance(value, dict):
            return {mend(key, 0): mend(inner, depth + 1) for key, inner in value.items()}
        return [mend(inner, depth + 1) for inner in value] if isinstance(value, list) else value

    event: Event = mend(json.loads(line.decode(errors="surrogateescape"), parse_float=number), 0)
    return event
