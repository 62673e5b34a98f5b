from tests.cluster import partition


def test_the_recipe_for_plain_machines_runs_jobs_and_outlasts_a_worker_that_is_cut_off():
    checks = {"initial_delay_ms": "0", "period_ms": "500", "timeout_ms": "2500", "failure_threshold": "3"}
    partition.run({f"RAY_health_check_{name}": value for name, value in checks.items()})
