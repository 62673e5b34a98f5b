"""Rows of labels as the records that users see."""

import pyarrow as pa

from veinray.results import Sample


def samples_of(labels: pa.Table) -> list[Sample]:
    """By subject."""
    labels = labels.sort_by([(key, "ascending") for key in ("subject", "path", "sample")])
    columns = (labels[name].to_pylist() for name in ("subject", "instance", "session", "sample", "path", "quality"))
    return [
        Sample(subject, instance, session, sample.hex(), path, round(quality, 3))
        for subject, instance, session, sample, path, quality in zip(*columns, strict=True)
    ]
