"""Makes a team hold: responses to the alarm, and adversarial training."""
