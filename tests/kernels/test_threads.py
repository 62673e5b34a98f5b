import time

import pytest

from veinray.kernels import threads
from veinray.kernels.threads import together

V1 = "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/\n", {"cpu.max": "400000 100000\n"}, 4),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b\n", {"a/b/cpu.max": "800000 100000\n", "a/cpu.max": "250000 100000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        (None, {}, None),
    ],
)
def test_the_cpu_limit_is_the_least_quota_of_the_control_group(tmp_path, membership, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.cpu_limit(tmp_path) == limit


@pytest.mark.parametrize(("limit", "expected"), [(4, 4), (None, 64), (100, 64)])
def test_a_limit_caps_the_cores(monkeypatch, limit, expected):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_limit", lambda: limit)
    assert threads.cores() == expected


def test_jobs_done_together_keep_their_order_and_their_errors_even_within_other_such_jobs():
    def squares(count):
        return together(lambda number: number**2, range(count))

    assert together(squares, range(9)) == [[number**2 for number in range(count)] for count in range(9)]
    with pytest.raises(ZeroDivisionError):
        together(lambda number: time.sleep(0.01) or 1 / number, [0, 1])
