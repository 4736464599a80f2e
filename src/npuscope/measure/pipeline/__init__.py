"""The host's side of a pipeline run: planning the job, and turning its reply into figures and scores."""
