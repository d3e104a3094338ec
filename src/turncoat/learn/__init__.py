"""One Q-learner and one actor-critic learner, and the data that they learn from."""
