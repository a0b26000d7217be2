from datetime import datetime

import pytest

from agent.evaluation.run import default_config
from agent.ingest.intake import Intake
from agent.ingest.preview import advice
from agent.ingest.repeats import REMEMBERED
from agent.messages.faults import Rejected, Retimed, Stale
from agent.pipeline import Pipeline
from agent.samples import Samples
from agent.stream.outputs import Predictions
from tests.ingest.helpers import DAY, HOUR, T0, Fed, config, live, message


def hourly(first, last, start=T0):
    """Hourly readings whose value is their day's number."""
    return [live(start + hour * HOUR, hour // 24) for hour in range(first, last)]


def days(fed):
    return [row.get("a") for row in fed.rows]


@pytest.mark.parametrize(
    "ts",
    [
        T0,
        T0 * 1000,
        T0 * 10**9,
        str(T0),
        "2026-01-01T00:00:00Z",
        "2026-01-01 01:00",
        "2025-12-31T19:00:00.000000000-05:00",
    ],
)
def test_spellings_of_one_time(ts):
    assert Fed({"ts": ts, "values": [1]}, timezone="Europe/Berlin").times == [T0]


def test_no_time_means_arrival_which_follows_the_gateways_clock_but_not_its_jitter():
    fed = Fed(*(message({"values": [1]}, arrived) for arrived in (T0, T0 + 9, T0 + 8, T0 - HOUR, T0 + 20)))
    assert fed.times == [T0, T0 + 9, T0 + 9.000001, T0 - HOUR, T0 + 20]


def test_untimed_readings_that_arrive_together_are_published_with_a_time_each():
    pipeline, batch = Pipeline("plant", default_config()), message([{"values": [1]}] * 500, T0 + 0.1234567)
    outputs = [output for output in pipeline.take([batch, batch]) if isinstance(output, Predictions)]
    stamps = [prediction.ts for output in outputs for prediction in output.messages()]
    assert stamps == sorted(set(stamps)) and len(stamps) == 1000


def every_ten_seconds(fed, start, count, timed):
    for now in range(start, start + 10 * count, 10):
        fed.until(now).send(message({"values": {"a": 1}, "ts": now if timed else None}, now))
    return fed


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(("keys", "samples"), [({"aggregate": "1m"}, 40), ({"aggregate": "15m"}, 2)])
def test_a_clock_that_is_set_back_an_hour_stops_no_periods(keys, samples, timed):
    fed = every_ten_seconds(Fed(**keys), T0, 100, timed)
    before = len(fed.rows)
    every_ten_seconds(fed.restart(), T0 + 1000 - HOUR, 260, timed)
    assert (len(fed.rows) - before >= samples, fed.counts.late) == (True, 0)


def test_a_clock_that_is_set_back_stops_no_joined_stream():
    fed = every_ten_seconds(Fed(join=True, features=["a"]), T0, 100, timed=True)
    assert len(every_ten_seconds(fed, T0 + 1000 - HOUR, 100, timed=True).rows) == 200


@pytest.mark.parametrize("meanwhile", ["tick", "reading"])
@pytest.mark.parametrize("afterwards", ["tick", "reading"])
def test_a_brief_leap_of_the_clock_leaves_stale_and_periods_working(meanwhile, afterwards):
    fed = every_ten_seconds(Fed(aggregate="1m"), T0, 15, timed=False)
    for what, now in ((meanwhile, T0 + 365 * DAY), (afterwards, T0 + 150)):
        intake = fed.restart().intake
        fed.taken += intake.tick(now) if what == "tick" else intake.take([message({"values": {"a": 1}}, now)])
    assert fed.intake.now == T0 + 150
    assert T0 + 120 in fed.until(T0 + 1200).times
    assert (len(fed.of(Stale)), fed.intake.deadline) == (1, None)


@pytest.mark.parametrize(
    ("lead", "said"), [(HOUR, "1 h ahead"), (-5.5 * HOUR - 20, "5.5 h behind"), (40, ""), (4500, "")]
)
def test_check_notices_a_wrong_zone(lead, said):
    messages = [message({"ts": T0 + lead + n, "values": [1]}, T0 + n) for n in range(3)]
    assert [said in line and "`timezone`" in line for line in advice(config(), messages)] == [True] * bool(said)


def test_the_hour_that_comes_twice_is_read_in_order():
    stamps = ["02:00", "02:30", "02:00", "02:30", "03:00"]
    start = datetime.fromisoformat("2025-10-26T00:00Z").timestamp()
    fed = Fed(*({"ts": f"2025-10-26T{stamp}", "values": [1]} for stamp in stamps), timezone="Europe/Berlin")
    assert fed.times == [start + 1800 * step for step in range(5)]


@pytest.mark.parametrize(("midnight", "hours"), [("2026-03-28T00:00+01:00", 23), ("2026-10-24T00:00+02:00", 25)])
def test_a_daylight_saving_day_is_one_full_period(midnight, hours):
    fed = Fed(*hourly(0, 80, datetime.fromisoformat(midnight).timestamp()), aggregate="1d", timezone="Europe/Berlin")
    assert fed.times[2] - fed.times[1] == hours * HOUR
    assert fed.column("coverage") == pytest.approx([1, 1, 1], abs=0.05)


def test_a_repeat_counts_once_across_a_restart():
    readings = [live(T0, 1), message({"id": "x", "values": [1]}), live(T0 + 1, 1)]
    fed = Fed(*readings).restart().send(*readings, [{"values": [1.0], "ts": T0 * 1000}])
    assert (len(fed.rows), fed.counts.duplicate) == (3, 4)


def test_repeats_are_remembered_as_far_back_as_stated():
    fed = Fed()
    for start in range(0, 50_000, 10_000):
        fed.send([{"ts": T0 + n, "values": [1]} for n in range(start, start + 10_000)]).restart()
    fed.send([{"ts": T0 + n, "values": [1]} for n in range(50_000 - REMEMBERED, 50_000)])
    assert (fed.counts.readings, fed.counts.duplicate) == (50_000, REMEMBERED)


def test_readings_that_share_a_time_all_count():
    batch = [{"ts": T0, "values": [value]} for value in (1, 1, 2, 1)]
    fed = Fed(batch, batch, {"ts": T0, "values": [3]}, *({"ts": T0, "values": [3], "id": n} for n in (1, 2)))
    assert [row["x1"] for row in fed.rows] == [1, 1, 2, 1, 3, 3, 3]


def test_only_a_retained_copy_of_an_untimed_reading_is_a_repeat():
    reading = {"values": [1]}
    fed = Fed(reading, reading).restart().send(message(reading, retained=True), message({"values": [2]}, retained=True))
    assert fed.rows == [{"x1": 1}, {"x1": 1}, {"x1": 2}]


def test_old_and_unordered_readings_are_classified_as_they_come():
    times = [T0, T0 - 400 * DAY, T0 - 5, T0 - 9]
    assert Fed(*(message({"ts": time, "values": [1]}) for time in times)).times == times


@pytest.mark.parametrize("wrong", [0, 17, T0 + 20 * 365 * DAY])
def test_an_implausible_time_is_replaced_by_the_arrival(wrong):
    fed = Fed(live(T0, 1), message({"ts": wrong, "values": [2]}, T0 + 60), live(T0 + 120, 3))
    assert (fed.times, fed.counts.retimed) == ([T0, T0 + 60, T0 + 120], 1)


def test_a_clock_that_falls_back_to_1970_is_reported_once_a_day_however_messages_are_grouped():
    readings = [
        *hourly(0, 3),
        *(message({"ts": hour * HOUR, "values": [1]}, T0 + hour * HOUR) for hour in range(3, 40)),
    ]
    together, apart = Fed(*readings), Fed()
    for reading in readings:
        apart.send(reading).restart()

    def story(fed):
        return [told for item in fed.taken for told in ([item] if isinstance(item, Retimed) else item.times.tolist())]

    assert story(together) == story(apart)
    assert [(event.stated.year, event.ts.timestamp()) for event in together.of(Retimed)] == [
        (1970, T0 + 3 * HOUR),
        (1970, T0 + 27 * HOUR),
    ]
    assert together.counts.retimed == 37


def test_a_clock_that_was_always_stuck_in_1970_still_fills_periods():
    fed = Fed(*(message({"ts": 0, "values": [1]}, T0 + hour * HOUR) for hour in range(73)), aggregate="1d")
    assert fed.times[-3:] == [T0, T0 + DAY, T0 + 2 * DAY]
    assert fed.counts.duplicate == 0


def test_a_period_closes_with_the_next_ones_first_reading():
    fed = Fed(*(live(T0 + hour * HOUR, hour, label="ab"[hour > 5]) for hour in (0, 12, 6, 18)), aggregate="1d")
    assert fed.restart().rows == []
    fed.send(live(T0 + DAY, 0), live(T0 + HOUR, 99, id="slow"))
    assert (fed.rows, fed.times, fed.column("labels")) == ([{"a": 9}], [T0], ["b"])
    assert "late" in fed.causes[0]
    assert fed.counts.late == 1


@pytest.mark.parametrize("place", [0, 1, 30])
@pytest.mark.parametrize("wrong", [T0 + 10 * DAY, T0 + 5000 * DAY, T0 - 3000 * DAY])
def test_one_bad_time_blocks_nothing(place, wrong):
    readings = hourly(0, 97)
    readings.insert(place, message({"ts": wrong, "values": {"a": place // 24}}, T0 + place * HOUR))
    fed = Fed(*readings, aggregate="1d")
    assert days(fed)[-4:] == [0, 1, 2, 3]
    assert fed.counts.late <= 1


def test_a_long_gap_loses_nothing():
    fed = Fed(*hourly(0, 48), *hourly(24 * 200, 24 * 202 + 1), aggregate="1d")
    assert days(fed) == [0, 1, 200, 201]


def test_a_replay_after_live_readings_loses_nothing():
    old = [message(reading.payload, T0 + 50 * HOUR) for reading in hourly(24 * 10, 24 * 15 + 1, T0 - 400 * DAY)]
    fed = Fed(*hourly(0, 50), *old, *hourly(50, 73), aggregate="1d")
    assert days(fed)[:7] == [0, 1, 10, 11, 12, 13, 14]
    assert (days(fed)[-1], fed.column("coverage")[-1], fed.counts.late) == (2, 1, 0)


def test_stragglers_from_long_ago_make_no_samples():
    fed = Fed(*hourly(0, 50), *(live(T0 - day * DAY, 9) for day in (30, 29, 28, 27)), *hourly(50, 73), aggregate="1d")
    assert (days(fed), fed.counts.late) == ([0, 1, 2], 4)


def test_a_thin_period_is_not_passed_off_as_full():
    fed = Fed(*hourly(20, 72), *hourly(72, 75), *hourly(96, 112), *hourly(120, 121), aggregate="1d")
    assert days(fed) == [None, 1, 2, None, 4]
    assert fed.column("coverage")[3:] == [0.125, 0.667]


def test_the_clock_closes_a_period_when_the_wait_runs_out():
    fed = Fed(*hourly(0, 24), aggregate="1d", wait="2h")
    assert fed.until(T0 + 26 * HOUR - 1).rows == []
    assert days(fed.until(T0 + 26 * HOUR)) == [0]


def test_downtime_or_a_clock_jump_closes_nothing_before_queued_readings_are_in():
    fed = Fed(*hourly(0, 12), aggregate="1d").restart()
    assert fed.intake.tick(T0 + 9 * DAY) == []
    fed.send(*(message(reading.payload, T0 + 9 * DAY + 1) for reading in hourly(12, 49))).until(T0 + 9 * DAY + 120)
    assert (days(fed), fed.counts.late, fed.of(Stale)) == ([0, 1], 0, [])


def test_a_silent_sensor_raises_stale_once():
    fed = Fed()
    for n in range(30):
        fed.until(T0 + 60 * n).send(message({"values": {"a": 1, "b": 2 if n < 5 else None}}, T0 + 60 * n))
    assert [event.sensors for event in fed.until(T0 + 1800).of(Stale)] == [["b"]]
    assert fed.restart().intake.stale == ["b"]
    assert "ACL" in fed.until(T0 + DAY).of(Stale)[1].cause
    assert fed.intake.deadline is None
    assert fed.send(message({"values": {"a": 1, "b": 2}}, T0 + DAY)).intake.stale == []


def test_a_slow_sensor_is_not_stale_between_its_readings():
    fed = Fed(*hourly(0, 2))
    for reading in hourly(2, 20):
        fed.until(reading.arrived).send(reading)
    assert fed.of(Stale) == []


def test_a_stream_that_never_hears_anything_is_stale():
    fed = Fed(stale_after="10s").until(T0 + 10)
    assert (len(fed.of(Stale)), fed.intake.stale) == (1, ["*"])


def test_a_changed_aggregate_never_reads_the_old_periods():
    intake = Intake(config(aggregate="1h"), Fed(*hourly(0, 5), aggregate="1d").intake.checkpoint())
    assert "5 readings" in intake.notices[0]
    assert list(intake.take(hourly(24, 25))) == []


def test_damaged_parts_are_named():
    parts = {name: part[:-1] for name, part in Fed(*hourly(0, 5)).intake.checkpoint().items()}
    intake = Intake(config(), parts)
    assert sorted(intake.damaged) == sorted(parts)
    assert len(next(intake.take(hourly(5, 7)))) == 2


def test_a_late_reading_is_reported_in_its_place_however_messages_are_grouped():
    messages = [*hourly(0, 30), message({"ts": T0 + 60, "values": {"a": 9}}, T0 + 30 * HOUR)]
    alone = Fed(aggregate="1d")
    for one in messages:
        alone.send(one)
    assert [*map(type, Fed(*messages, aggregate="1d").taken)] == [*map(type, alone.taken)] == [Samples, Rejected]
