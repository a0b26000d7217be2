from hypothesis import given
from hypothesis import strategies as st

from agent.records import pack, unpack
from agent.stream import phases

SEQ = st.integers(0, 1000)
HAPPENINGS = st.one_of(
    st.builds(phases.Surprised, SEQ, st.booleans(), st.sampled_from([0.5, 1.0, 3.0])),
    st.builds(phases.Drifted, SEQ),
    st.builds(phases.Undecided, SEQ, SEQ),
    st.builds(phases.LabelsStopped, SEQ, SEQ),
    st.sampled_from([phases.Promising(), phases.Answered(), phases.Settled()]),
)


@given(st.lists(HAPPENINGS, max_size=30))
def test_every_phase_is_stored_whole_and_ignores_the_surprises_that_it_does_not_heed(happenings):
    phase = phases.Tracking()
    for happening in happenings:
        before, phase = phase, phases.after(phase, happening, 10)
        assert unpack(pack(phase), phases.Phase) == phase
        if isinstance(happening, phases.Surprised) and not phases.heeds(before, happening.labelled):
            assert phase == before


def test_only_several_surprises_within_a_block_start_a_search():
    phase = phases.Tracking()
    for seq in 0, 9, 19, 25:
        phase = phases.after(phase, phases.Surprised(seq, False), 10)
        assert phases.due(phase) == phases.NEVER
    assert phases.after(phase, phases.Surprised(26, False), 10) == phases.Searching(19, 27)


def test_the_first_look_waits_until_the_change_fills_a_block():
    phase = phases.Tracking()
    for seq in 20, 21, 22:
        phase = phases.after(phase, phases.Surprised(seq, False), 10)
    assert phases.due(phase) == 26
