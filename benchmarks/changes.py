"""What other sensors and careless users do to a capture. Each takes grey pixels and a random generator."""

import cv2
import numpy as np


def moved(image, random, degrees=10, shift=0.05, scale=0.1, fill=cv2.BORDER_CONSTANT):
    height, width = image.shape
    turn, zoom = random.uniform(-degrees, degrees), random.uniform(1 - scale, 1 + scale)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, zoom)
    matrix[:, 2] += random.uniform(-shift, shift, 2) * (width, height)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=fill)


def moved_fully(image, random):
    """All three at their limits at once."""
    height, width = image.shape
    turn, zoom, right, down = random.choice([-1, 1], 4)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 10.0 * turn, 1 + 0.1 * zoom)
    matrix[:, 2] += 0.05 * np.array([right * width, down * height])
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def any_side(image, random):
    return np.ascontiguousarray(np.rot90(image, random.integers(1, 4)))


def tilted(image, random):
    return moved(image, random, degrees=18, shift=0, scale=0, fill=cv2.BORDER_REPLICATE)


def overexposed(image, random):
    """About a quarter of the lit pixels clip."""
    return np.clip(image * (255 / np.percentile(image[image > image.mean()], 75)), 0, 255).astype(np.uint8)


def dim_and_noisy(image, random):
    return np.clip(image * 0.5 + 15 + random.normal(0, 2, image.shape), 0, 255).astype(np.uint8)


def bright_walls(image, random):
    """Beside a finger, above and below; beside a hand, left and right."""
    walled, (height, width) = image.copy(), image.shape
    if image[:, [0, -1]].mean() > 0.5 * image.mean():
        walled[: height // 16] = walled[-height // 16 :] = 250
    else:
        walled[:, : width // 16] = walled[:, -width // 16 :] = 250
    return walled


def _sleeve(image, random, brightness):
    """Over a wrist that enters at the top, with the frame extended to show some of the arm."""
    height = len(image)
    longer = cv2.copyMakeBorder(image, height // 5, 0, 0, 0, cv2.BORDER_REPLICATE)
    wrist = np.flatnonzero(image[0] > image.max() / 4)
    cuff = longer[: height // 5 + height // 20, max(wrist.min() - 12, 0) : wrist.max() + 12]
    cuff[:] = np.clip(brightness + random.normal(0, 6, cuff.shape), 0, 255)
    return longer


def dark_sleeve(image, random):
    return _sleeve(image, random, 8)


def bright_sleeve(image, random):
    return _sleeve(image, random, 200)


def resized(image, random):
    factor = random.choice([0.5, 3.0])
    return cv2.resize(
        image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    )
