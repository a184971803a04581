"""The paper's model as an engine."""
