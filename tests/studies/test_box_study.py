import json

import turncoat

STUDY = """
teams = [{ train = "mappo", steps = 200, settings = { round_episodes = 4 } }]
envs = ["spread?continuous=true&time_limit=5"]
attacks = [{ name = "far-corner", budget = 2, strength = [0.1, 1] }]
episodes = 16
"""


def test_a_study_trains_a_continuous_team_and_varies_the_strength(tmp_path, no_charts):
    (file := tmp_path / "study.toml").write_text(STUDY)
    turncoat.study(file, out=tmp_path / "out", workers=1)
    series = json.loads((tmp_path / "out" / "results.json").read_text())["series"]
    attacked = [run["figures"] for one in series for run in one["runs"] if run["figures"]["threat"]]
    assert sorted(figures["threat"]["strength"] for figures in attacked) == [0.1, 1]
    assert len({figures["return_mean"] for figures in attacked}) == 2
