"""Folders of images as a table with one row an image, and such a table as files again.

`listing.py` finds the files and `decoding.py` reads them. `layout.py` says what the folders stand for,
and `subjects.py` whom each image shows. `table.py` puts these together, and `writing.py` writes a
manifest or folders of links. Only `listing.py` is imported for an ordinary table.
"""
