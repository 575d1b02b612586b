"""The group reader, the membership it returns, and the group models."""
