"""Views of a workflow. They read its plan and listen to its events, and hold no workflow logic."""
