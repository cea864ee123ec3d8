"""The Dagster layer: thin assets over the stages and the SQL models."""
