"""Agent networks, mixers and critics, and teams made of them."""
