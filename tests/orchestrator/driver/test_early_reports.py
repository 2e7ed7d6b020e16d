from orchestrator.driver.main_loop import EarlyReports


def times_of_reports(cell_seconds, report_seconds, sweep_seconds):
    clock, written = [0.0], []

    def write():
        written.append(clock[0])
        clock[0] += report_seconds

    early = EarlyReports(write, 0, lambda: clock[0])
    while clock[0] < sweep_seconds:
        early.consider(int(clock[0] // cell_seconds), sweep_seconds - clock[0])
        early.wait()
        clock[0] += 1
    return written


def test_a_report_follows_each_complete_cell_and_nothing_else():
    assert times_of_reports(200, 2, 900) == [200, 400, 600, 800]


def test_reports_take_under_three_percent_of_the_time():
    assert 4 <= len(times_of_reports(1, 5, 900)) <= 0.03 * 900 / 5
    assert times_of_reports(1, 5, 60) == []
