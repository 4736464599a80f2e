"""The terminal app. Users' text reaches a widget only as `rich.text.Text`, so it is never read as markup."""
