"""Runs the work of audits and studies, here, on local processes or on Ray."""
