import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from veinray.kernels.arrays import unit_rows
from veinray.settings import Settings
from veinray.stages.codebook import NO_WORD, assign_words, fit_codebook
from veinray.stages.whitening import fit_whitening


@pytest.mark.parametrize("count", [50, 900])
def test_whitening_is_pca_with_a_floor(count):
    random = np.random.default_rng(0)
    data = 5 + (random.normal(size=(count, 40)) * np.geomspace(1, 0.1, 40)) @ random.normal(size=(40, 1000)) / 10
    data = unit_rows(data)
    mean, projection, rotation = fit_whitening(data, np.arange(count))
    pca = PCA(41, svd_solver="full").fit(data)
    expected = pca.transform(data) / np.sqrt(pca.explained_variance_ + 0.2 * pca.explained_variance_.mean())
    ours, theirs = unit_rows((data - mean) @ projection @ rotation), unit_rows(expected)
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=0.02)


def test_whitening_plays_down_what_varies_within_a_class():
    random, classes = np.random.default_rng(0), np.arange(120) // 4
    data = 5 + random.normal(size=(30, 60))[classes] + random.normal(size=(120, 10)) @ random.normal(size=(10, 60))

    def mates(labels):
        mean, projection, _ = fit_whitening(data, labels)
        vectors = unit_rows((unit_rows(data) - mean) @ projection)
        return (vectors[::4] * vectors[1::4]).sum(1).mean()

    assert mates(classes) > mates(np.arange(120)) + 0.1


@pytest.mark.parametrize("profile", ["default", "paper"])
def test_each_superpixel_gets_its_nearest_word(profile):
    settings = Settings.of("palm", profile=profile).superpixels
    counts = np.random.default_rng(0).poisson(1.5, (4, 256, settings.bins)).astype(np.uint8)
    counts[0, 0] = 0
    codebook = fit_codebook(counts, settings)
    points = counts.reshape(1024, -1)[1:] / counts.sum(2).reshape(-1, 1)[1:]
    distances = cdist(np.sqrt(points) if settings.rooted else points, codebook)
    words = assign_words(counts, codebook, settings.rooted).ravel()
    assert words[0] == NO_WORD
    np.testing.assert_allclose(distances[np.arange(1023), words[1:]], distances.min(1), atol=1e-5)
