"""The figures of one run as an SVG: a panel for each piece of work, each on its own scale."""

from html import escape

LABELS = {"torsion": "Torsion", "slurm": "Slurm", "floor": "floor"}
# Mid tones and no background, so that it reads on a light page and on a dark one.
_COLOURS = {"torsion": "#2f81d6", "slurm": "#c9781a", "floor": "#8c8c8c"}
_INK = "#777"
_PANEL_WIDTH, _PANEL_HEIGHT = 420, 116
_BAR_LEFT, _LONGEST_BAR = 58, 270


def chart(report):
    rows = list(report["rows"].values())
    width, bottom = 2 * _PANEL_WIDTH, (len(rows) + 1) // 2 * _PANEL_HEIGHT
    panels = (
        f'<g transform="translate({n % 2 * _PANEL_WIDTH} {n // 2 * _PANEL_HEIGHT})">\n'
        f"{''.join(_panel(row))}</g>\n"
        for n, row in enumerate(rows)
    )
    beside = f", beside {report['slurm']}" if report["slurm"] else ""
    caption = f"One run on {report['cores']} cores{beside}. The floor has no scheduler at all."
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 20}" '
        f'viewBox="0 0 {width} {bottom + 20}" role="img" font-family="sans-serif" font-size="13" '
        f'fill="{_INK}">\n<title>{escape(caption)}</title>\n'
        f"{''.join(panels)}{_text(0, bottom + 12, caption)}</svg>\n"
    )


def _panel(row):
    better = "shorter" if row["unit"] == "ms" else "longer"
    yield _text(0, 16, row["work"], ' font-weight="bold"')
    yield _text(0, 33, f"{row['unit']}; {better} is better")
    figures = {side: row[side] for side in LABELS if side in row}
    for position, (side, figure) in enumerate(figures.items()):
        top, length = 42 + 19 * position, max(1, _LONGEST_BAR * figure / max(figures.values()))
        yield _text(0, top + 12, LABELS[side])
        yield (
            f'<rect x="{_BAR_LEFT}" y="{top}" width="{length:.1f}" height="15" '
            f'fill="{_COLOURS[side]}"/>\n'
        )
        yield _text(round(_BAR_LEFT + length + 6), top + 12, f"{figure:,.{int(figure < 100)}f}")


def _text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}"{style}>{escape(words)}</text>\n'
