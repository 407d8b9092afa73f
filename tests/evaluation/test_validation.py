from tracker import Recommender


def test_fixed_configuration_that_lost_is_not_used(workspace, tmp_path):
    def get_seconds(k, name):
        if name == "steady":
            return 3 if k < 40 else 30
        return {"default": 10, "dry": 50 if k % 2 else 1, "wet": 1 if k % 2 else 50}[name]

    names, sides = ("default", "steady", "dry", "wet"), ["train"] * 40 + ["validation"] * 20
    tables = {
        "runs": ["instance,configuration,status,seconds"]
        + [f"i{k},{n},optimal,{get_seconds(k, n)}" for k in range(60) for n in names],
        "features": ["instance,rain"] + [f"i{k},{k % 2}" for k in range(60)],
        "sides": ["instance,side"] + [f"i{k},{side}" for k, side in enumerate(sides)],
    }
    for name, lines in tables.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    workspace.import_results(tmp_path / "runs.csv", features=tmp_path / "features.csv")
    workspace.add(splits=tmp_path / "sides.csv")
    assert workspace.train().is_champion
    model = Recommender.load(workspace.export(tmp_path / "model.json"))
    assert model.best_fixed == model.space.default
    configurations = [model.recommend({"rain": rain}).configuration for rain in (0, 1, 3)]
    assert configurations == ["dry", "wet", "default"]
