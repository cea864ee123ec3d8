"""The six stages, as plain functions of a Partition. They run without Dagster."""
