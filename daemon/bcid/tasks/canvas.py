"""Drawing, in a space of 1600 by 900 that is centred on any screen."""

import textwrap
from collections.abc import Sequence

import pygame

from bcid.tasks.fonts import Colour, Fonts

WIDTH, HEIGHT, MARGIN = 1600, 900, 110
MIDDLE = WIDTH / 2
BACKGROUND, PANEL, LINE = (16, 20, 27), (30, 36, 48), (58, 68, 86)
DIM, BRIGHT, BLACK, WHITE = (146, 158, 178), (240, 243, 248), (0, 0, 0), (255, 255, 255)
ACCENT, GOOD, WARNING = (88, 166, 255), (76, 195, 138), (245, 166, 66)
PATCH_SIZE = 80

Box = tuple[float, float, float, float]
"""Left, top, width and height."""
Point = tuple[float, float]


class Canvas:
    def __init__(self, surface: pygame.Surface, fonts: Fonts) -> None:
        self.surface, self.fonts = surface, fonts
        self._scale = min(surface.width / WIDTH, surface.height / HEIGHT)
        self._origin = (surface.width - self._scale * WIDTH) / 2, (surface.height - self._scale * HEIGHT) / 2
        side = self._pixels(PATCH_SIZE)
        self.patch = pygame.Rect(0, (surface.height - side) // 2, side, side)
        """In pixels. A screen is drawn from top to bottom, so halfway down it changes when the average key does."""

    def point(self, x: float, y: float) -> tuple[int, int]:
        return round(self._origin[0] + x * self._scale), round(self._origin[1] + y * self._scale)

    def rect(self, box: Box) -> pygame.Rect:
        return pygame.Rect(self.point(*box[:2]), (self._pixels(box[2]), self._pixels(box[3])))

    def box(self, box: Box, colour: Colour, outline: float = 0, radius: float = 12) -> None:
        width = self._pixels(outline) if outline else 0
        pygame.draw.rect(self.surface, colour, self.rect(box), width, round(radius * self._scale))

    def circle(self, centre: Point, radius: float, colour: Colour, outline: float = 0) -> None:
        width = self._pixels(outline) if outline else 0
        pygame.draw.aacircle(self.surface, colour, self.point(*centre), self._pixels(radius), width)

    def polygon(self, corners: Sequence[Point], colour: Colour) -> None:
        points = [self.point(*corner) for corner in corners]
        pygame.draw.polygon(self.surface, colour, points)
        pygame.draw.aalines(self.surface, colour, True, points)

    def curve(self, points: Sequence[Point], colour: Colour) -> None:
        pygame.draw.aalines(self.surface, colour, False, [self.point(*point) for point in points])

    def bar(self, box: Box, share: float, colour: Colour = ACCENT) -> None:
        self.box(box, LINE, radius=box[3] / 2)
        if (width := box[2] * min(share, 1)) >= 1:
            self.box((*box[:2], width, box[3]), colour, radius=box[3] / 2)

    def text(
        self, text: str, at: Point, size: float, colour: Colour = BRIGHT, anchor: str = "center", room: float = 1380
    ) -> float:
        """`anchor` is `center`, `midleft` or `midright`. The text shrinks to fit `room`. Gives its width."""
        if (width := self.width_of(text, size, colour)) > room:
            size *= room / width
        image = self.fonts.render(text, self._pixels(size), colour)
        self.surface.blit(image, image.get_rect(**{anchor: self.point(*at)}))
        return image.width / self._scale

    def width_of(self, text: str, size: float, colour: Colour = BRIGHT) -> float:
        return self.fonts.render(text, self._pixels(size), colour).width / self._scale

    def paragraphs(self, texts: Sequence[str], left: float, top: float, size: float, colour: Colour = BRIGHT) -> None:
        room = WIDTH - 2 * left
        for text in texts:
            for line in textwrap.wrap(text, int(room / (0.53 * size))):
                self.text(line, (left, top), size, colour, "midleft", room)
                top += 1.45 * size
            top += 0.7 * size

    def _pixels(self, length: float) -> int:
        return max(1, round(length * self._scale))
