import numpy as np

from tracker.selection.clustering import cluster_instances


def test_only_well_separated_instances_form_clusters():
    rng = np.random.default_rng(0)
    large = [{"rows": 1000 + rng.normal(0, 30), "share": rng.uniform(0.4, 0.5)} for _ in range(30)]
    small = [{"rows": 20 + rng.normal(0, 1), "share": 1.0} for _ in range(10)]
    assert set(cluster_instances(large)) == {0}
    assert sorted(np.bincount(cluster_instances(large + small))) == [10, 30]
