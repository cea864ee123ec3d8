"""The warehouse's SQL models. A file in `staging/` or `marts/` is a view of the same name."""
