"""Runs an agent's code again on a case, with its model and tools served from the recording.

The code runs in a process of its own, which `inside` prepares. All else here stays in the caller's process, and
patches nothing.
"""
