"""The two papers' experiments on the real sets: python -m benchmarks.papers DATA

Everything uses the `paper` profile, with the regions of extractor 1, and at most the first 150 subjects of a set.
"""

import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.stats import ttest_ind
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

from benchmarks.real import MAIN, RUNTIME, RealSet
from benchmarks.report import table
from veinray.evaluation.metrics import Tradeoff, equal_error_rate, far_at_zero_frr, frr_at
from veinray.inputs.images import read_image
from veinray.kernels.arrays import unit_rows
from veinray.kernels.threads import chunks, cores, ordered_map
from veinray.regions.region import square
from veinray.stages.catalogue import template_type
from veinray.stages.extraction import region_of
from veinray.stages.superpixels import Superpixels
from veinray.stages.wspm import spm, wspm
from veinray.templates.lbp import square_codes
from veinray.templates.scf import contrast_weights, pyramid_pool
from veinray.templates.spf import equalise, superpixel_features
from veinray.templates.vgg_cpu import CpuNetwork

EACH = 6  # samples a subject, as in the SPF paper
GRIDS = (8, 11, 16, 23, 32)  # about 2^6 to 2^10 superpixels


def regions_of(real):
    """(subjects, 6, 224, 224): three from the first session and three from the last, or the first six."""
    subjects = []
    for _, group in groupby(real.captures("all"), lambda capture: capture.subject):
        own = list(group)
        later = [capture for capture in own if capture.session != own[0].session] or own[3:]
        if len(later) >= 3 and len(subjects) < 150:
            subjects.append(
                [region_of(read_image(capture.image), real.settings).pixels for capture in own[:3] + later[:3]]
            )
    return np.array(subjects)


def fisher_vectors(maps, train):
    """Two diagonal Gaussians, which gives the paper's 2048 dimensions."""
    cells = maps.reshape(len(maps), 49, 512)
    mixture = GaussianMixture(2, covariance_type="diag", reg_covar=1e-2, random_state=0).fit(
        cells[train].reshape(-1, 512)
    )
    shares, parts = mixture.predict_proba(cells.reshape(-1, 512)).reshape(-1, 49, 2), []
    for k in range(2):
        z, share = (
            (cells - mixture.means_[k]) / np.sqrt(mixture.covariances_[k]),
            shares[..., k, None] / np.sqrt(mixture.weights_[k]),
        )
        parts += [(share * z).mean(1), (share * (z * z - 1)).mean(1) / 2**0.5]
    vectors = np.concatenate(parts, 1)
    return np.sign(vectors) * np.sqrt(np.abs(vectors))


def convolutional(real, regions):
    """Recognition rates by cosine and by a linear SVM, with the first three samples as the gallery."""
    images, labels = regions.reshape(-1, 224, 224), np.arange(len(regions)).repeat(EACH)
    network, train = CpuNetwork(RUNTIME.weights(real.settings)), np.arange(len(labels)) % EACH < 3
    pool5 = np.concatenate(list(ordered_map(lambda batch: network(np.array(batch)), chunks(images, 8), cores())))
    poolings = {
        "max": lambda m: m.max((1, 2)),
        "average": lambda m: m.mean((1, 2)),
        "Fisher vector": lambda m: fisher_vectors(m, train),
        "pyramid": pyramid_pool,
    }
    results = {}
    for pooling, pool in poolings.items():
        for source, maps in (("pool5", pool5), ("SCF", pool5 * contrast_weights(images)[..., None])):
            vectors = unit_rows(pool(maps))
            gram = vectors @ vectors[train].T
            svm = SVC(C=100, kernel="precomputed").fit(gram[train], labels[train])
            guesses = labels[train][gram[~train].argmax(1)], svm.predict(gram[~train])
            results[f"{source}, {pooling}"] = " / ".join(
                f"{100 * (guess == labels[~train]).mean():.1f}" for guess in guesses
            )
    first = np.arange(len(labels)) % EACH == 0
    scores, mated = vectors[~first] @ vectors[first].T, labels[~first, None] == labels[first]
    results["SCF, pyramid: EER %, first image enrolled"] = (
        f"{100 * equal_error_rate(*Tradeoff(scores[mated], scores[~mated]).curve()):.2f}"
    )
    return results


class SixFold:
    """Each sample in turn against each subject's other five, by the best of them."""

    def __init__(self, scores):
        count = len(scores) // EACH
        others = np.where(np.eye(EACH, dtype=bool)[:, None], -np.inf, scores.reshape(count, EACH, count, EACH)).max(3)
        mated = np.eye(count, dtype=bool)
        folds = [(others[:, fold][mated], others[:, fold][~mated]) for fold in range(EACH)]
        self.eers = [equal_error_rate(*Tradeoff(*fold).curve()) for fold in folds]
        self.curve = Tradeoff(*map(np.concatenate, zip(*folds, strict=True))).curve()
        self.ranks = (others >= others[np.arange(count), :, np.arange(count)][..., None]).sum(2)
        self.eer = f"{100 * equal_error_rate(*self.curve):.2f}"


def pyramids_of(pixels, settings):
    templates = np.zeros(len(pixels), template_type(settings))
    for template, image in zip(templates, pixels, strict=True):
        template["histograms"], template["centres"], template["distribution"] = superpixel_features(
            image, settings.superpixels
        )
    numbers = np.arange(len(templates))
    return Superpixels(settings, Superpixels(settings).fit(templates, numbers, numbers)).encode(templates)


def superpixels(real, regions):
    pixels, chosen = [square(image, 128) for image in regions.reshape(-1, 224, 224)], real.settings.superpixels
    codes = np.array([square_codes(equalise(image, chosen)).ravel() for image in pixels]).view(np.uint64)
    methods = {"LBP": SixFold(-np.array([np.bitwise_count(codes ^ row).sum(1) for row in codes], float))}
    results = {}
    for grid in GRIDS:
        settings = replace(real.settings, superpixels=replace(chosen, grid=grid))
        pyramids = pyramids_of(pixels, settings)
        for name, kernel in {"SPM": spm, "WSPM": wspm}.items() if grid == chosen.grid else {"WSPM": wspm}.items():
            folds = SixFold(np.array([kernel(probe, pyramids, settings.superpixels) for probe in pyramids]))
            methods |= {name: folds} if grid == chosen.grid else {}
        results[f"WSPM, {grid * grid} superpixels: EER %"] = folds.eer
    for name, folds in methods.items():
        results[f"{name}: EER %"] = folds.eer
        if name != "SPM":
            results[f"{name}: FRR at zero FAR / FAR at zero FRR %"] = (
                f"{100 * frr_at(*folds.curve, 0):.1f} / {100 * far_at_zero_frr(*folds.curve):.1f}"
            )
            results[f"{name}: rank-1 % / lowest perfect rank"] = (
                f"{100 * (folds.ranks == 1).mean():.1f} / {folds.ranks.max()}"
            )
        if name != "WSPM":
            results[f"{name} against WSPM: t-test p"] = f"{ttest_ind(folds.eers, methods['WSPM'].eers).pvalue:.2g}"
    return results


if __name__ == "__main__":
    sets = [RealSet(Path(sys.argv[1]), name, "paper", extractor=1) for name in MAIN]
    regions = list(map(regions_of, sets))
    header = [f"{real.name} ({len(own)})" for real, own in zip(sets, regions, strict=True)]
    for title, experiment in (("SPP-SCF: recognition %, cosine / SVM", convolutional), ("SPF", superpixels)):
        columns = list(map(experiment, sets, regions))
        table(title, ["", *header], ((row, *(column[row] for column in columns)) for row in columns[0]))
