"""The README's bar chart."""

from html import escape

ROW, LEFT, BARS = 22, 150, 440


def svg(speeds: dict[str, dict[str, float]]) -> str:
    """`speeds` has, for each job, each program's MB/s."""
    top = max(speed for job in speeds.values() for speed in job.values())
    parts, y = [], 6
    for title, job in speeds.items():
        y += ROW
        parts.append(f'<text x="14" y="{y}" font-weight="600">{escape(title)}</text>')
        for name, speed in sorted(job.items(), key=lambda entry: -entry[1]):
            y += ROW
            width, colour = round(BARS * speed / top), "#2563eb" if name == "audit-proc" else "#a8b1bd"
            parts.append(f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(name.split()[0])}</text>')
            parts.append(f'<rect x="{LEFT}" y="{y - 13}" width="{width}" height="16" rx="2" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + width + 6}" y="{y}">{speed:,.0f} MB/s</text>')
        y += 8
    size = f'width="{LEFT + BARS + 100}" height="{y + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} rx="6" fill="#fff"/>', *parts, "</svg>\n"])
