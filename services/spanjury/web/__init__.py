"""What every page has in common: rendering, links, forms, charts, templates and static files."""
