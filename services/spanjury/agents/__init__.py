"""An agent by its releases and versions."""
