"""Faults of a sensor or a capture, each the same in every image that it is given, so that two strangers share it."""

import cv2
import numpy as np


def _grey(image):
    return np.clip(image, 0, 255).astype(np.uint8)


def _places(image):
    """y and x, in shares of the height and the width."""
    return np.indices(image.shape) / np.reshape(image.shape, (2, 1, 1))


def defocus(image, random):
    """Sigma 5 on a side of 128 pixels."""
    return cv2.GaussianBlur(image, (0, 0), 5 * min(image.shape) / 128)


def motion(image, random):
    """25 pixels sideways, likewise."""
    return cv2.blur(image, (25 * min(image.shape) // 128, 1))


def stripes(image, random):
    return _grey(image * (1 + 0.08 * np.sin(2 * np.pi * 14 * _places(image)[0])))


def column_noise(image, random):
    """Each column has its own gain."""
    return _grey(image * np.random.default_rng(0).normal(1, 0.04, image.shape[1]))


def shadow(image, random):
    y, x = _places(image)
    return _grey(image * cv2.GaussianBlur(np.where(x + 0.4 * y > 0.7, 0.5, 1), (0, 0), 1))


def dirt(image, random):
    """Twelve specks and three hairs on the glass."""
    own, marks, size = np.random.default_rng(0), np.zeros(image.shape, np.float32), min(image.shape)
    for x, y in own.uniform(0.1, 0.9, (12, 2)) * image.shape[::-1]:
        cv2.circle(marks, (int(x), int(y)), round(size * own.uniform(0.01, 0.035)), 1, -1)
    for start in own.uniform(0.2, 0.8, (3, 2)) * image.shape[::-1]:
        turns = own.uniform(0, 2 * np.pi) + own.normal(0, 0.4, 6).cumsum()
        points = start + 0.06 * size * np.c_[np.cos(turns), np.sin(turns)].cumsum(0)
        cv2.polylines(marks, [points.astype(np.int32)], False, 1, max(1, size // 100))
    return _grey(image * (1 - 0.5 * cv2.GaussianBlur(marks, (0, 0), size / 150)))


def heavy_jpeg(image, random):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 8])[1], cv2.IMREAD_GRAYSCALE)


def overexposure(image, random):
    """Half of the lit pixels clip."""
    return _grey(image * (255 / np.median(image[image > image.mean() / 2])))


FAULTS = (defocus, motion, stripes, column_noise, shadow, dirt, heavy_jpeg, overexposure)
