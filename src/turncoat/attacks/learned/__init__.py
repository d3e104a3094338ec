"""Attackers that the Q-learner fits: OPT, RL-F, ACT, DYN and the surprise-capped one."""
