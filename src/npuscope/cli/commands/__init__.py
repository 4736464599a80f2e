"""One file a command, imported only when it is called. It has a function of its name, or a Typer `app` of verbs."""
