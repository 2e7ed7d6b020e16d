"""Folders and archives of images, in the layouts that people have."""

import shutil

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import InputError
from tests import fake_omniglot
from tests.trainers.tasks.few_shot.sources.saving import pictures, read, save_images

PICTURES = pictures()
ANIMALS = ["ant", "bee", "cat", "dog"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return read(save_images(tmp_path_factory.mktemp("plain"), PICTURES))


def zipped(folder):
    return shutil.make_archive(f"{folder}", "zip", folder.parent, folder.name)


LAYOUTS = {
    "images in a class": "c{c}/images/{e}.png",
    "and in a split": "train/c{c}/images/{e}.png",
    "sessions": "c{c}/session{e}/0.png",
    "views": lambda c, e: f"c{c}/{['front', 'side'][e]}/0.png",
    "splits in a class": lambda c, e: f"c{c}/{['dev', 'train'][e]}/0.png",
    "some deeper": lambda c, e: f"c{c}/{'more/still/' * e}{e}.png",
    "one class all deeper": lambda c, e: f"c{c}/{'more/' * (c == 2)}{e}.png",
    "groups": lambda c, e: f"alphabet{c // 2}/character{c % 2}/{e}.png",
    "groups of names": lambda c, e: f"{['insect', 'mammal'][c // 2]}/{ANIMALS[c]}/{e}.png",
    "groups of groups": lambda c, e: f"order{c // 2}/genus{c}/species{c}/{e}.png",
    "splits, twice": lambda c, e: "{0}/{0}/{1}/0.png".format(
        ["my_train", "my_test"][e], ANIMALS[c]
    ),
    "a split of another name": lambda c, e: f"{['train', 'extra'][e]}/{ANIMALS[c]}/0.png",
    "other suffixes": lambda c, e: f"c{c}/{e}.{['TGA', 'pcx'][e]}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_and_its_zip_give_the_same_classes(layout, plain, tmp_path):
    folder = save_images(tmp_path / "data", PICTURES, LAYOUTS[layout])
    for source in read(folder), read(zipped(folder)):
        assert (source.fingerprint, source.skipped) == (plain.fingerprint, "")
        assert not source.is_omniglot


def test_subfolders_whose_images_do_not_differ_are_one_class(tmp_path):
    many = pictures(4, 8)
    save_images(tmp_path / "a", many, lambda c, e: f"person{c}/clip{c}{e // 4}/{e}.png")
    assert read(tmp_path / "a").fingerprint == read(save_images(tmp_path / "b", many)).fingerprint


@pytest.mark.parametrize(("suffix", "kind"), [("jfif", "JPEG"), ("avif", "AVIF")])
def test_lossy_images_of_other_suffixes_are_used(suffix, kind, plain, tmp_path):
    save_images(tmp_path, PICTURES[:2, :1], f"c{{c}}/0.{suffix}", format=kind, quality=100)
    difference = read(tmp_path).pixels.astype(int) - plain.pixels[:4:2]
    assert np.abs(difference).max() <= 3


def test_every_other_file_is_counted(plain, tmp_path):
    folder = save_images(tmp_path / "data", PICTURES, "train/c{c}/{e}.png")
    for name in ("test/images/{e}.png", "val/{e}.png", "train/-1/{e}.png", "{e}.png"):
        save_images(folder, PICTURES[:1], name)
    for name in ("train/c0/a.heic", "train/c1/b.heic", "notes/README", ".git/a", ".git/b.png"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("junk")
    for source in read(folder), read(zipped(folder)):
        assert source.fingerprint == plain.fingerprint
        assert source.notes == (
            "skipped 1 hidden file such as .git, 3 files of a kind that is not read (.heic and "
            "no suffix), 8 images in no class's folder"
        )


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (lambda c, e: f"run{c}/{['training', 'test'][e]}/0.png", "run0/test .* episodes"),
        (lambda c, e: f"k{e}/train/{ANIMALS[c]}/0.png", "k0/train .* episodes or folds"),
        (lambda c, e: f"{['photo', 'sketch'][e]}/{ANIMALS[c]}/0.png", "photo/ant and sketch/ant"),
        (lambda c, e: f"{['photo', 'sketch'][e]}/n0144{c}/0.png", "photo/n01440 and sketch/"),
        (lambda c, e: f"{['gallery', 'probe'][e]}/{c}/0.png", "gallery/0 and probe/0"),
        (lambda c, e: f"{'birds/' * (c > 0)}c{c}/{e}.png", "c0 has images, but birds has only"),
    ],
)
def test_an_unclear_layout_is_refused(layout, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(save_images(tmp_path, PICTURES, layout))


def test_splits_that_reuse_their_numbers_can_be_made_groups(tmp_path):
    save_images(tmp_path / "train", pictures(6, 4))
    save_images(tmp_path / "test", pictures(6, 2, seed=1))
    assert read(tmp_path).counts.tolist() == [6] * 6
    save_images(tmp_path / "test", pictures(6, 2, centres=1))
    with pytest.raises(InputError, match=r"train and test each number .* c0, c1.* group1"):
        read(tmp_path)
    (tmp_path / "train").rename(tmp_path / "group1")
    (tmp_path / "test").rename(tmp_path / "group2")
    assert read(tmp_path).counts.tolist() == [4] * 6 + [2] * 6


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (220, 0), (128, 255), (0, 255)])
def test_strokes_on_a_transparent_ground_can_be_seen(ink, ground, tmp_path):
    strokes = PICTURES > 140
    clear = np.stack([np.full_like(PICTURES, ink), 255 * np.uint8(strokes)], axis=-1)
    opaque = save_images(tmp_path / "a", np.uint8(np.where(strokes, ink, ground)))
    source = read(save_images(tmp_path / "b", clear))
    assert source.fingerprint == read(opaque).fingerprint
    assert ("8 light, transparent images put on black" in source.notes) == (ground == 0)


def test_blank_images_and_twins_are_refused(tmp_path):
    with pytest.raises(InputError, match="all 8 exemplars are alike"):
        read(save_images(tmp_path, np.zeros((4, 2, 5, 5, 4), np.uint8)))
    save_images(tmp_path, PICTURES)
    save_images(tmp_path, PICTURES[2:3, ::-1], "copy/{e}.bmp")
    with pytest.raises(InputError, match="the classes c2 and copy have 2 identical exemplars"):
        read(tmp_path)


def test_omniglots_names_alone_are_not_omniglot(plain, tmp_path):
    halves = list(fake_omniglot.HALVES)
    save_images(tmp_path / "a", PICTURES, lambda c, e: f"{halves[c // 2]}/A{c}/character01/{e}.png")
    for source in read(tmp_path / "a"), read(zipped(tmp_path / "a")):
        assert (source.fingerprint, source.is_omniglot) == (plain.fingerprint, False)


def test_a_zip_of_omniglots_archives_is_omniglot(drawings, images, tmp_path):
    source = read(zipped(fake_omniglot.archives(tmp_path / "a", drawings)))
    assert (source.fingerprint, source.is_omniglot) == (images.fingerprint, True)


def test_what_cannot_be_listed_is_named(tmp_path):
    save_images(tmp_path / "a", PICTURES)
    (tmp_path / "a/c1/up").symlink_to(tmp_path / "a")
    with pytest.raises(InputError, match="up: links to a folder that it is in"):
        read(tmp_path / "a")
    (tmp_path / "a.pt").touch()
    with pytest.raises(InputError, match=r"a\.pt: is not a kind of file that we read.*\.parquet"):
        read(tmp_path / "a.pt")


def test_the_further_pages_of_a_file_are_counted(tmp_path):
    folder = save_images(tmp_path, pictures())
    first, *others = map(Image.fromarray, pictures(1, 3, centres=1)[0])
    first.save(folder / "c0/stack.tiff", save_all=True, append_images=others)
    assert read(folder).skipped == "skipped 2 frames after the first of a file"
