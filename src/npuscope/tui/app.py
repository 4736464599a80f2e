"""The app's frame: its pages on the function keys, and the screens that open over them."""

from rich.text import Text
from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import ContentSwitcher, Footer, Static

from npuscope.tui.fields import Form
from npuscope.tui.files import FilesPage
from npuscope.tui.fit import FitPage, FitScreen
from npuscope.tui.form import ProfilePage
from npuscope.tui.help import HelpPage
from npuscope.tui.history import HistoryPage
from npuscope.tui.live import LiveScreen
from npuscope.tui.optimize import OptimizePage
from npuscope.tui.page import Page

_KEYS = {"help": "f1", "history": "f2", "files": "f3", "profile": "f4", "fit": "f7", "optimize": "f8"}


class ProfilerApp(App[None]):
    TITLE = "npuscope"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        *(
            Binding(key, f"page('{name}')", name.capitalize(), show=name == "help")
            for name, key in _KEYS.items()
        ),
        Binding("f10", "quit", "Quit", priority=True),
        Binding("q,ctrl+c", "quit", show=False),
    ]

    def __init__(
        self, *, model: str | None = None, delegate: str | None = None, device: str | None = None
    ) -> None:
        super().__init__()
        self._forms = (ProfilePage(model, delegate, device), FitPage(), OptimizePage())
        self._last_form: Form = self._forms[0]
        self._first_page = "profile" if model else "help"
        self._heading = Static(classes="heading", markup=False)
        self._pages = ContentSwitcher(HelpPage(), HistoryPage(), FilesPage(), *self._forms)

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._pages
        yield Footer(compact=True)

    def on_mount(self) -> None:
        # Every frame of an animation would cross the SSH link.
        self.animation_level = "none"
        self.action_page(self._first_page)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "page" or not isinstance(self.screen, LiveScreen)

    def action_page(self, name: str) -> None:
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self._pages.current = name
        tabs = [
            Text(f" {key.upper()} {each.capitalize()} ", "reverse" if each == name else "not bold")
            for each, key in _KEYS.items()
        ]
        self._heading.update(Text.assemble("npuscope ", *tabs))
        page = self._pages.get_child_by_id(name, Page)
        if isinstance(page, Form):
            page.fill("model", self._last_form.inputs["model"].value)
            self._last_form = page
        page.enter()

    @on(FilesPage.Chosen)
    def _fill_in(self, chosen: FilesPage.Chosen) -> None:
        """Into the form that was last open, or else the first that has the field."""
        is_optimizing = isinstance(self._last_form, OptimizePage)
        field = "samples" if chosen.field == "images" and is_optimizing else chosen.field
        form = next(each for each in (self._last_form, *self._forms) if field in each.inputs)
        self._open(form, {field: chosen.value})

    @on(FitScreen.Optimize)
    def _go_on_to_optimize(self, wanted: FitScreen.Optimize) -> None:
        self._open(self._forms[2], wanted.fields)

    def _open(self, form: Form, fields: dict[str, str]) -> None:
        self.action_page(form.id or "")
        for field, value in fields.items():
            form.fill(field, value)
