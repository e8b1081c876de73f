"""The process that runs tools in an isolated environment, and how the kernel talks to it."""
