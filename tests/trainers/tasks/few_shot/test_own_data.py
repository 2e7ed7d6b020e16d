import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import DataSettings, RunSettings
from tests.trainers.short_runs import few_shot
from trainers.step import count_parameters
from trainers.tasks.few_shot.data import check_capacity, with_all_classes
from trainers.tasks.few_shot.dataset import build_dataset
from trainers.tasks.few_shot.sources.loading import open_source

RANDOM = np.random.RandomState(0)
CLASSES = [RANDOM.standard_normal((count, 6)) for count in (3, 1, 5, 4, 2, 4)]
RAMP = np.tile(np.arange(0, 240, 8, dtype=np.uint8), (20, 1))


def read(path):
    return open_source(str(path), pixels=True, write_cache=False)


def save(folder, name, image, **options):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(folder / name, **options)


def test_padded_and_ragged_arrays_are_the_same_data(tmp_path):
    padded = np.full((6, 5, 6), np.nan)
    for rows, values in zip(padded, CLASSES, strict=True):
        rows[: len(values)] = values
    np.save(tmp_path / "a.npy", np.asfortranarray(padded))
    np.savez_compressed(tmp_path / "b.npz", x=np.float32(padded))
    np.savez(tmp_path / "c.npz", *CLASSES)
    first, *others = (read(path) for path in sorted(tmp_path.iterdir()))
    assert first.counts.tolist() == [3, 1, 5, 4, 2, 4]
    assert {each.fingerprint for each in others} == {first.fingerprint}


@pytest.mark.parametrize("features", [None, 3])
def test_vectors_come_raw_or_whitened_on_the_training_classes(features, tmp_path):
    np.savez(tmp_path / "tiny.npz", *(1e-6 * each for each in CLASSES))
    source = read(tmp_path / "tiny.npz")
    dataset = build_dataset(source, DataSettings(classes=4, holdout_classes=2, features=features))
    spans = zip(dataset.first_item, dataset.item_count, strict=True)
    classes = [dataset.items[first : first + count] for first, count in spans]
    assert sorted(map(len, classes)) == [1, 2, 3, 4, 4, 5]
    if features:
        covariance = np.cov(np.concatenate(classes[:4]).T, bias=True)
        np.testing.assert_allclose(covariance, np.eye(3), atol=1e-4)
    else:
        np.testing.assert_allclose(max(classes, key=len), 1e-6 * CLASSES[2], rtol=1e-6)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 3)), r"float64 of \(4, 3\)"),
        (np.array([[["a"]]]), "<U1"),
        (np.array([{}, {}]), "Python objects"),
        (np.full((2, 2, 2), np.nan), "class 0 has no exemplars"),
        (np.array([[[1, np.nan]]]), "NaN or infinity"),
    ],
)
def test_bad_arrays_are_named(array, message, tmp_path):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(InputError, match=f"bad.npy: .*{message}"):
        read(tmp_path / "bad.npy")


def test_all_classes_train_unless_the_sweep_says_otherwise(tmp_path):
    np.savez(tmp_path / "a.npz", *CLASSES)
    source = read(tmp_path / "a.npz")

    def classes(*sets):
        sweep = load_sweep("burstiness", data=str(tmp_path / "a.npz"), sets=sets)
        return with_all_classes(sweep, source).values_of("data.classes")

    assert classes("data.holdout_classes=2") == [4]
    assert classes("data.holdout_classes=2", "data.classes=3") == [3]
    with pytest.raises(InputError, match="fewer than two of the data's 6 classes"):
        classes()
    with pytest.raises(InputError, match="features is 16, but the data has 6"):
        check_capacity(source, [DataSettings(classes=2, holdout_classes=2, features=16)], "f")


def test_images_as_people_save_them_decode_alike(tmp_path):
    grey, turned = Image.fromarray(RAMP), Image.Exif()
    turned[0x0112] = 6
    ink = np.dstack([np.zeros_like(RAMP), 255 - RAMP])
    save(tmp_path, "b/plain.png", grey)
    save(tmp_path, "b/deep.png", Image.fromarray(RAMP.astype(np.uint16) * 257))
    save(tmp_path, "b/palette.PNG", grey.convert("P"))
    save(tmp_path, "b/transparent.png", Image.fromarray(ink))
    save(tmp_path, "b/phone é.JPG", grey.rotate(90, expand=True), exif=turned, quality=100)
    save(tmp_path, "b/large.jpeg", grey.resize((300, 50)), quality=100)
    for clutter in (".DS_Store", "labels.csv", "b/._plain.png", "b/Thumbs.db"):
        (tmp_path / clutter).write_text("junk")
    source = read(tmp_path)
    assert (source.counts.tolist(), source.pixels.shape) == ([6], (6, 105, 105, 1))
    assert np.abs(source.pixels.astype(int) - source.pixels[0]).max() <= 4


def test_colour_reaches_the_model(tmp_path):
    for index in range(4):
        save(tmp_path, f"{index}/0.png", Image.new("RGB", (9, 9), (60 * index, 0, 200)))
    source, data = read(tmp_path), DataSettings(classes=2, holdout_classes=2)
    assert build_dataset(source, data).items[3, 0, 0].tolist() == [180, 0, 200]
    noisy = data.model_copy(update={"features": 2, "variation": 0.1})
    assert build_dataset(source, noisy).items.shape == (4, 2)
    run = RunSettings(data=data, model={"arch": "rnn"})
    colour, grey = (count_parameters(run, few_shot(run, each)) for each in (source, None))
    assert colour - grey == 2 * 49 * 64


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="has no subfolders"):
        read(tmp_path)
    save(tmp_path, "pets/cats/0.png", Image.fromarray(RAMP))
    with pytest.raises(InputError, match="cats: has no subfolders with images"):
        read(tmp_path / "pets/cats")
    (tmp_path / "pets/cats/1.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"1\.jpg: the image is damaged"):
        read(tmp_path / "pets")
