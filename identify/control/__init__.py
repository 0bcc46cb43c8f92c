"""A dynamic model in the forms that controller design needs."""
