"""The same work, done as a competent user would do it without gpu_mifs."""
