"""Random sequences of operations, against a dictionary that says who owns each image."""

import shutil
import tempfile

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support import image
from veinray import Capture, Gallery
from veinray.errors import UnknownSubjectError
from veinray.inputs.images import content_hash

IDS = st.sampled_from(["7", "007", "NA", "é/手"])
HANDS = st.integers(0, 6)


class Life(RuleBasedStateMachine):
    @initialize()
    def create(self):
        self.folder = tempfile.mkdtemp()
        self.writer, self.reader = Gallery(self.folder), Gallery(self.folder)
        self.writer.enroll(image(0), subject="7", modality="dorsal")
        self.owners, self.erased = {0: "7"}, set()

    @rule(rows=st.lists(st.tuples(HANDS, IDS), min_size=1, max_size=4), restore=st.booleans())
    def enroll(self, rows, restore):
        expected = [0, 0, 0]
        for hand, subject in rows:
            if hand not in self.owners and (restore or hand not in self.erased):
                self.owners[hand] = subject
                expected[0] += 1
            else:
                expected[1 if self.owners.get(hand) == subject else 2] += 1
        report = self.writer.enroll([Capture(image(hand), subject) for hand, subject in rows], restore_erased=restore)
        assert [report.enrolled, report.already_there, report.rejected] == expected

    @rule(subject=IDS)
    def erase(self, subject):
        self.remove({hand for hand, owner in self.owners.items() if owner == subject}, subject)

    @rule(hand=HANDS)
    def erase_sample(self, hand):
        self.remove({hand} & set(self.owners), samples=[content_hash(image(hand)).hex()])

    def remove(self, gone, *subjects, samples=()):
        if not gone:
            with pytest.raises(UnknownSubjectError):
                self.writer.erase(*subjects, samples=samples)
            return
        assert self.writer.erase(*subjects, samples=samples).templates == len(gone)
        self.owners = {hand: owner for hand, owner in self.owners.items() if hand not in gone}
        self.erased |= gone

    @rule(old=IDS, new=IDS)
    def rename(self, old, new):
        if old != new and old in self.owners.values():
            self.writer.rename(old, new, merge=True)
            self.owners = {hand: new if owner == old else owner for hand, owner in self.owners.items()}

    @rule(refit=st.booleans())
    def index(self, refit):
        self.writer.index(refit=refit)

    @rule(hand=HANDS)
    def identify(self, hand):
        assert self.reader.identify(image(hand, 1))[0].subject == self.owners.get(hand)

    @invariant()
    def agrees(self):
        expected = sorted((owner, content_hash(image(hand)).hex()) for hand, owner in self.owners.items())
        assert [(sample.subject, sample.sample) for sample in self.reader.list()] == expected
        assert self.reader.check().whole

    def teardown(self):
        shutil.rmtree(getattr(self, "folder", ""), ignore_errors=True)


TestLife = Life.TestCase
TestLife.settings = settings(max_examples=8, stateful_step_count=16)
