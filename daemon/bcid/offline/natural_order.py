"""Names in the order that people mean."""

import re


def natural_key(text: object) -> tuple[list[int | str], str]:
    """`ses-2` comes before `ses-10`."""
    parts = re.split(r"(\d+)", str(text).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(text)
