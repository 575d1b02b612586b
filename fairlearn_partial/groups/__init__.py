"""Read what is known of the rows' groups, and estimate the rest."""
