"""r2e turns git repositories into verified Harbor tasks."""
