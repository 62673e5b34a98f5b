"""What a gallery's templates are made with. The first enrolment fixes these, and the gallery stores them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from veinray.errors import UsageError

# Raise this with any change that makes an image give another template.
EXTRACTOR_VERSION = 2


class Modality(StrEnum):
    FINGER = "finger"
    DORSAL = "dorsal"
    PALM = "palm"


class Profile(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class Protocol(StrEnum):
    """How an evaluation splits its images."""

    AUTO = "auto"  # sessions if anyone has two, else first
    SESSIONS = "sessions"  # the earliest session is the gallery
    FIRST = "first"  # the first image is the gallery
    KFOLD = "kfold"  # each image is a probe once, against the other folds


@dataclass(frozen=True)
class DescriptorSettings:
    """SPP-SCF."""

    side: int  # of the network's input; with `blocks` it must leave 7x7 cells
    blocks: int  # of VGG-16's five
    clahe: bool  # equalise locally first
    whitened: bool  # square root, 8 bits, and whitening fitted on the gallery
    small: bool  # the small network that ships in the package, and not VGG-16 itself


@dataclass(frozen=True)
class SuperpixelSettings:
    """SPF and its pyramid kernel."""

    radius: int  # 1 is the paper's 3x3 LBP in 16 bins; more is uniform LBP on a circle, in 59
    blur: float  # before LBP, in pixels
    rooted: bool  # compare histograms by their square roots
    levels: int  # L of equation 5
    grid: int = 16  # 256 superpixels, the paper's best
    compactness: float = 0.2  # N_c: lower follows veins more closely, and noise too
    rounds: int = 10  # of SLIC, as in Achanta et al. (2012); three match as well
    words: int = 64  # M of equation 6, which the paper does not give

    @property
    def bins(self) -> int:
        return 16 if self.radius == 1 else 59


@dataclass(frozen=True)
class Reliance:
    """How far a search relies on one extractor's templates. It is not stored."""

    descriptor: float  # the share of its usual weight that the descriptor has
    aligned: int  # comparisons, at the least: more if the descriptor ranks mates lower
    margins: bool  # mates are strong enough for a threshold that is raised by its own uncertainty


_RELIANCE = {1: Reliance(0.6, 80, margins=False), 2: Reliance(1, 60, margins=True)}


@dataclass(frozen=True)
class Settings:
    modality: Modality
    cropped: bool
    profile: Profile
    descriptor: DescriptorSettings
    superpixels: SuperpixelSettings
    ridges: bool  # keep ridge maps, and align them
    extractor: int = EXTRACTOR_VERSION

    @staticmethod
    def of(modality: str, cropped: bool = False, profile: str = Profile.DEFAULT) -> "Settings":
        try:
            return Settings(Modality(modality), cropped, Profile(profile), *_PROFILES[Profile(profile)])
        except ValueError as error:
            raise UsageError(f"{error}: modalities are finger, dorsal and palm; profiles default and paper") from error

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "Settings":
        return Settings(
            Modality(stored["modality"]),
            stored["cropped"],
            Profile(stored["profile"]),
            DescriptorSettings(**stored["descriptor"]),
            SuperpixelSettings(**stored["superpixels"]),
            stored["ridges"],
            stored["extractor"],
        )

    @property
    def views(self) -> int:
        """Templates for each probe. Nothing in a raw finger says for sure which end is the tip, so both are tried."""
        return 2 if self.modality == Modality.FINGER and not self.cropped else 1

    @property
    def reliance(self) -> Reliance:
        return _RELIANCE[min(self.extractor, EXTRACTOR_VERSION)]

    @property
    def fine(self) -> bool:
        """Whether regions are cut large enough for the finer ridge maps."""
        return self.ridges and self.extractor > 1

    @property
    def unwrapped(self) -> bool:
        """Whether a region is a finger's surface laid flat, on which a roll is a shift."""
        return self.fine and self.modality == Modality.FINGER


_PROFILES = {
    # The fourth block at half the size also gives 7x7x512, for under a quarter of the arithmetic, and its
    # features are lines and junctions where the fifth's are parts of objects.
    Profile.DEFAULT: (
        DescriptorSettings(side=112, blocks=4, clahe=True, whitened=True, small=True),
        SuperpixelSettings(radius=3, blur=1.0, rooted=True, levels=3, rounds=3),
        True,
    ),
    Profile.PAPER: (
        DescriptorSettings(side=224, blocks=5, clahe=False, whitened=False, small=False),
        SuperpixelSettings(radius=1, blur=0.0, rooted=False, levels=2),
        False,
    ),
}
