"""What knows nothing of engines: errors, settings, files, pages, progress and compilation."""
