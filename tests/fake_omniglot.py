"""A small set of random drawings in Omniglot's layout."""

import io
import zipfile

import numpy as np
from PIL import Image

CHARACTERS = 12
HALVES = {"images_background": ["Zeta", "Alpha"], "images_evaluation": ["Beta"]}


def files():
    """Each PNG by its path. Alphabetical order differs from the order of the halves."""
    random = np.random.RandomState(0)
    found = {}
    for half, alphabets in HALVES.items():
        for alphabet in alphabets:
            for character, drawing in np.ndindex(4, 20):
                ink = random.random_sample((15, 15)) < 0.2
                png = io.BytesIO()
                Image.fromarray(~ink.repeat(7, axis=0).repeat(7, axis=1)).save(png, "PNG")
                name = f"{half}/{alphabet}/character{character + 1:02}/0001_{drawing + 1:02}.png"
                found[name] = png.getvalue()
    return found


def unpack(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def archive(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as file:
        for name, data in contents.items():
            file.writestr(name, data)
    return path


def archives(folder, contents):
    for half in HALVES:
        archive(folder / f"{half}.zip", {n: data for n, data in contents.items() if half in n})
    return folder
