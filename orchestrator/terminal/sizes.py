"""Sizes of files, in words."""

import math


def file_size(size: int) -> str:
    for unit, name in ((10**12, "TB"), (10**9, "GB"), (10**6, "MB")):
        if size >= unit * 0.9995:
            return f"{size / unit:,.1f} {name}"
    return f"{math.ceil(size / 1000):,} kB"
