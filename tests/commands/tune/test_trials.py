"""The rounds of a search, with the timing of each batch made up."""

from types import SimpleNamespace

from edgegauge.search.goal import Goal
from edgegauge.search.trials import MAX_RESIDENT, Trials, Tried


class AnchorFails(Trials):
    """Candidate 0 plays one batch, and crashes in its second."""

    batches_with_0 = 0

    def _batch(self, keys):
        self.batches_with_0 += 0 in keys
        return {} if 0 in keys and self.batches_with_0 > 1 else dict.fromkeys(keys, 0.0)


def test_an_anchor_that_fails_in_a_later_batch_costs_no_rival_its_place():
    thermal = SimpleNamespace(observe=lambda: None, cool=lambda announce: None)
    session = SimpleNamespace(thermal=thermal, device=SimpleNamespace(available_bytes=None))
    workload = SimpleNamespace(session=session, seed=0, seconds=0.0, progress=lambda *said: None)
    trials, keys = AnchorFails(workload, None, Goal()), range(MAX_RESIDENT + 2)
    trials.tried = {key: Tried(SimpleNamespace(resident_bytes=1)) for key in keys}
    assert sorted(trials.round(keys)) == [*keys[1:]]
