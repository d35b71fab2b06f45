"""The lineage, drawn a row for each event, so that it runs over any number of pages."""

from handrail.audit.drawing import GraphRow, caption, parents_caption, rows_of
from handrail.audit.lineage import Node
from handrail.audit.pdf.page_writer import GREY, LEFT, NOTE, WIDTH, PageWriter, TextStyle
from handrail.core.verdicts import Verdict

COLOURS = {
    Verdict.ALLOW: (22, 122, 66),
    Verdict.REUSE: (14, 110, 140),
    Verdict.HOLD: (160, 104, 0),
    Verdict.BLOCK: (186, 36, 36),
    Verdict.FREEZE: (134, 42, 160),
}

_ROW_MM, _LANE_MM = 6.0, 4.0


def draw_graph(writer: PageWriter, nodes: list[Node], links: dict[str, int]) -> None:
    rows = list(rows_of(nodes))
    lanes = 1 + max(max(row.lane, *row.above, 0) for row in rows)
    for row in rows:
        writer.room(_ROW_MM)
        _draw_lines(writer, row)
        _draw_label(writer, row.node, LEFT + lanes * _LANE_MM + 2)
        writer.pdf.link(LEFT, writer.y, WIDTH, _ROW_MM, links[row.node.id])
        writer.y += _ROW_MM


def _draw_lines(writer: PageWriter, row: GraphRow) -> None:
    pdf, top = writer.pdf, writer.y
    middle, bottom, here = top + _ROW_MM / 2, top + _ROW_MM, _x(row.lane)
    pdf.set_draw_color(GREY)
    pdf.set_line_width(0.3)
    for lane in row.above & row.below - {row.lane}:
        pdf.line(_x(lane), top, _x(lane), bottom)
    for lane in row.joined:
        pdf.bezier([(_x(lane), top), (_x(lane), middle), (here, middle)], style="D")
    if row.lane in row.below:
        pdf.line(here, middle, here, bottom)
    pdf.set_fill_color(COLOURS[row.node.last.header.verdict])
    pdf.circle(here, middle, 1.2, "F")


def _draw_label(writer: PageWriter, node: Node, x: float) -> None:
    verdict, y = node.last.header.verdict, writer.y + (_ROW_MM - NOTE.height) / 2
    writer.place(verdict, TextStyle(8, "bold", COLOURS[verdict]), x, y)
    end = writer.label(node.id, TextStyle(8, "bold"), x + 13, y, 42)
    end = writer.label(caption(node), TextStyle(8), end + 2, y, LEFT + WIDTH - end - 2)
    if node.parents and (room := LEFT + WIDTH - end - 2) > 20:
        writer.label(f"after {parents_caption(node)}", NOTE, end + 2, y, room)


def _x(lane: int) -> float:
    return LEFT + (lane + 0.5) * _LANE_MM
