"""The audit: a fixed suite of attacks, a monitor, and a verdict."""

from turncoat.workflows.audit.command import audit

__all__ = ["audit"]
