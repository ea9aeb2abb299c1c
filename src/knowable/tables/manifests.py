"""How a table of images is known, whether it was just made from a folder or is a saved manifest."""

from knowable.tables.table import Table

PATH, CHECKSUM = "path", "pixel_checksum"


def lists_images(table: Table) -> bool:
    return {PATH, CHECKSUM} <= {column.name for column in table.columns}
