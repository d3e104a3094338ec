"""Makes a team hold: adversarial training."""
