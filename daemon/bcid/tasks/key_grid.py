"""Draws a layout's keys, and the text above them."""

from collections.abc import Mapping

from bcid.tasks.canvas import ACCENT, BRIGHT, DIM, MARGIN, MIDDLE, PANEL, WIDTH, Box, Canvas
from bcid.tasks.fonts import Colour, is_right_to_left
from bcid.tasks.text.layout import Layout

TOP, HEIGHT = 190, 650
MAX_KEY_WIDTH, MAX_KEY_HEIGHT, GAP_SHARE = 380, 300, 0.2
LINE_CHARACTERS = 44


class KeyGrid:
    def __init__(self, layout: Layout) -> None:
        height = min(HEIGHT / len(layout.rows), MAX_KEY_HEIGHT)
        width = min((WIDTH - 2 * MARGIN) / max(map(len, layout.rows)), MAX_KEY_WIDTH)
        top, self._gap = TOP + (HEIGHT - height * len(layout.rows)) / 2, GAP_SHARE * min(width, height)
        self.boxes: dict[str, Box] = {
            key.id: (
                MIDDLE + (column - len(row) / 2) * width + self._gap / 2,
                top + number * height + self._gap / 2,
                width - self._gap,
                height - self._gap,
            )
            for number, row in enumerate(layout.rows)
            for column, key in enumerate(row)
        }

    def draw_key(self, canvas: Canvas, key_id: str, label: str, fill: Colour, ink: Colour) -> None:
        left, top, width, height = box = self.boxes[key_id]
        canvas.box(box, fill, radius=10)
        size = min(height * (0.55 if len(label) < 3 else 0.36), 64)
        canvas.text(label, (left + width / 2, top + height / 2), size, ink, room=0.88 * width)

    def draw_marks(self, canvas: Canvas, marks: Mapping[str, Colour]) -> None:
        """Around the keys, so that no key's own light changes."""
        for key_id, colour in marks.items():
            (left, top, width, height), rim = self.boxes[key_id], min(self._gap / 2, 10)
            canvas.box((left - rim, top - rim, width + 2 * rim, height + 2 * rim), colour, 0.7 * rim, 10 + rim)


def draw_text_line(canvas: Canvas, text: str, rest: str = "") -> None:
    """The end of the text, a cursor, and what is still to be copied."""
    canvas.box((MARGIN, 30, WIDTH - 2 * MARGIN, 84), PANEL)
    sign, anchor = (-1, "midright") if is_right_to_left(text + rest) else (1, "midleft")
    rest, room = rest[: LINE_CHARACTERS // 2].replace("\n", "↵"), WIDTH - 2 * MARGIN - 70.0
    text, room = text[-LINE_CHARACTERS:].replace("\n", "↵"), room - min(canvas.width_of(rest, 44, DIM), room / 2)
    while canvas.width_of(text, 44) > room:
        text = text[4:]
    x = MIDDLE - sign * (MIDDLE - MARGIN - 28)
    x += sign * (canvas.text(text, (x, 72), 44, BRIGHT, anchor) + 4)
    canvas.box((x - 1.5, 47, 3, 50), ACCENT, radius=0)
    canvas.text(rest, (x + 4 * sign, 72), 44, DIM, anchor, 655)
