"""Programs that try Earmark out: replaying a trace, and verifying a deployment."""
