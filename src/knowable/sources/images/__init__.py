"""Folders of images as a table with one row an image, and such a table as files again.

`listing.py` finds the files and `decoding.py` reads them. `sides.py` and `layout.py` say what the
folders stand for, `subjects.py` whom each image shows, and `readings.py` how else the names could be
read. `table.py` puts these together, and `writing.py` writes a manifest or folders of links.
Only `listing.py` is imported for an ordinary table.
"""
