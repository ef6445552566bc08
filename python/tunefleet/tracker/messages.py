"""The names that runners import from here. They are defined in `tunefleet.rpc.messages`."""

from tunefleet.rpc.messages import REVOKED, Grant, Holder, Needs

__all__ = ["REVOKED", "Grant", "Holder", "Needs"]
