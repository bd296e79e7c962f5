"""From a source's values to codes on a back end."""
