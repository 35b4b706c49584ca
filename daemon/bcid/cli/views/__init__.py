"""What the commands print. A command imports its view when it runs."""

from rich import box
from rich.table import Column, Table


def plain_table(*headings: str) -> Table:
    columns = (Column(heading, justify="right") for heading in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
