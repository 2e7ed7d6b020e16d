import numpy as np
import pytest

from search_spaces.errors import InputError
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import RunSettings
from tests.trainers.short_runs import ON_IMAGES, few_shot
from trainers.tasks.few_shot.sources.source import resized

PIXELS = np.random.RandomState(0).randint(256, size=(2, 105, 105, 3)).astype(np.uint8)


@pytest.mark.parametrize("side", [8, 21, 29])
def test_images_are_averaged_by_area(side):
    fine = PIXELS[:1].repeat(side, axis=1).repeat(side, axis=2)
    expected = fine.reshape(1, side, 105, side, 105, 3).mean(axis=(2, 4))
    np.testing.assert_array_equal(resized(PIXELS, side)[:1], np.rint(expected))


def test_the_model_gets_images_of_that_size(images):
    task = few_shot(RunSettings.from_dotted(ON_IMAGES | {"data.image_size": 29}), images)
    assert task.arrays().items.shape[1:] == task.blank_inputs()[0].shape[2:] == (29, 29, 1)


@pytest.mark.parametrize("data", ["gaussian", "omniglot"])
def test_a_size_is_refused_where_there_are_no_whole_images(data):
    with pytest.raises(InputError, match="only applies when the model sees whole images"):
        load_sweep("burstiness", "laptop", data, ["data.image_size=29"])
