"""The pages. They read through the REST routes' own functions, and their scripts write through REST."""
