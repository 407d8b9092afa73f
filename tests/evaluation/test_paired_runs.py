from tracker.evaluation.paired_runs import _generate_new_cases


def test_new_held_out_instances_are_run_before_further_seeds_of_old_ones():
    stored = [(1, seed) for seed in range(5)]
    assert list(_generate_new_cases([1, 2, 3], stored, 3, 100)) == [(2, 100), (3, 100)]
    assert list(_generate_new_cases([1, 2], [], 3, 100)) == [(1, 100), (2, 100), (1, 101)]
