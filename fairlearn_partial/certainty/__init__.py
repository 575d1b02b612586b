"""CertaintyFilter and make_pipeline."""
