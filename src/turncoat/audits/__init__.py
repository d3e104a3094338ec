"""The audit: a fixed suite of attacks, a monitor, and a verdict."""
