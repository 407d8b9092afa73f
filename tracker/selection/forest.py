"""Extremely randomised trees: fitted by scikit-learn, stored and evaluated as plain arrays."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# Narrow types keep the stored model small and fast to load.
_DTYPES = {
    "roots": "<i4", "feature": "<i4", "threshold": "<f4", "left": "<i4", "right": "<i4",
    "leaves": "<f2",
}  # fmt: skip


@dataclass(frozen=True)
class Forest:
    """A multi-output regression forest. The field names are keys of the stored model.

    A node id of 0 or more indexes the split arrays `feature`, `threshold`, `left` and `right`.
    A negative node id denotes row `~node` of `leaves`.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    """The child node for inputs whose feature is at most the threshold."""
    right: np.ndarray
    leaves: np.ndarray
    """One row of outputs per leaf."""

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        seed: int,
        n_estimators: int,
        split_targets: np.ndarray | None = None,
        **tree_options: int,
    ) -> Forest:
        """Return a forest of `n_estimators` trees whose leaves hold the mean of `outputs`.

        Thresholds are drawn uniformly over an input's ranks, so its skew has no effect.

        Args:
            split_targets: The targets of the split criterion; by default, `outputs`.
            tree_options: Keywords of scikit-learn's `ExtraTreeRegressor`.
        """
        from scipy.stats import rankdata
        from sklearn.tree import ExtraTreeRegressor

        ranks = np.ascontiguousarray(rankdata(inputs, axis=0), dtype=np.float32)
        targets = outputs if split_targets is None else split_targets
        rng = np.random.RandomState(seed)
        trees, split_count, leaf_count = [], 0, 0
        for _ in range(n_estimators):
            # On small tables, input checks and the ensemble class take longer than the fit itself.
            regressor = ExtraTreeRegressor(random_state=rng, **tree_options)
            tree = regressor.fit(ranks, targets, check_input=False).tree_
            is_leaf = tree.children_left < 0
            is_split = ~is_leaf
            node_ids = np.where(
                is_leaf, ~(leaf_count + is_leaf.cumsum() - 1), split_count + is_split.cumsum() - 1
            )
            output_sums = np.zeros((tree.node_count, outputs.shape[1]))
            np.add.at(output_sums, tree.apply(ranks), outputs)
            trees.append(
                {
                    "roots": node_ids[:1],
                    "feature": tree.feature[is_split],
                    "threshold": tree.threshold[is_split],
                    "left": node_ids[tree.children_left[is_split]],
                    "right": node_ids[tree.children_right[is_split]],
                    "leaves": output_sums[is_leaf] / tree.n_node_samples[is_leaf, None],
                }
            )
            split_count += is_split.sum()
            leaf_count += is_leaf.sum()
        arrays = {name: np.concatenate([tree[name] for tree in trees]) for name in _DTYPES}
        # Convert the thresholds from ranks to input values.
        for feature in np.unique(arrays["feature"]):
            values, rows = np.unique(inputs[:, feature], return_index=True)
            uses_feature = arrays["feature"] == feature
            arrays["threshold"][uses_feature] = np.interp(
                arrays["threshold"][uses_feature], ranks[rows, feature], values
            )
        return cls(**{name: array.astype(_DTYPES[name]) for name, array in arrays.items()})

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs for each row of `inputs`, averaged over the trees."""
        nodes = np.tile(self.roots, (len(inputs), 1))
        while (is_split := nodes >= 0).any():
            rows, splits = np.nonzero(is_split)[0], nodes[is_split]
            goes_left = inputs[rows, self.feature[splits]] <= self.threshold[splits]
            left_children: np.ndarray = self.left[splits]
            right_children: np.ndarray = self.right[splits]
            children: np.ndarray = np.where(goes_left, left_children, right_children)
            nodes[is_split] = children
        return self.leaves[~nodes].mean(axis=1, dtype=float)

    def iter_leaves(self, node: int) -> Iterator[int]:
        """Yield the row index in `leaves` of each leaf in the subtree of `node`."""
        if node < 0:
            yield ~node
        else:
            yield from self.iter_leaves(int(self.left[node]))
            yield from self.iter_leaves(int(self.right[node]))

    def to_dict(self) -> dict[str, Any]:
        return {
            name: {
                "shape": array.shape,
                "base64": b64encode(array.astype(_DTYPES[name]).tobytes()).decode(),
            }
            for name, array in vars(self).items()
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Forest:
        return cls(**{name: _decode_array(stored[name], dtype) for name, dtype in _DTYPES.items()})


def _decode_array(stored: Mapping[str, Any], dtype: str) -> np.ndarray:
    return np.frombuffer(b64decode(stored["base64"]), dtype).reshape(stored["shape"])
