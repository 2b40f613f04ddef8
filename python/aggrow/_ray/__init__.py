"""Pipelines on a Ray cluster. The engine says which tasks to run; Ray places them, carries their parts and retries."""
