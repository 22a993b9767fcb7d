import os

from semstan.engines.cores import available_cores, limit_cores


def test_cores_follow_the_affinity_and_a_workers_limit(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 5, 9}, raising=False)
    with limit_cores(1):
        assert available_cores() == 1
    with limit_cores(8):
        assert available_cores() == 3
    assert available_cores() == 3
