"""The app's frame: four pages on F1 to F4, and the screens that open over them."""

from typing import ClassVar

from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import ContentSwitcher, Footer, Static

from npuscope.tui.files import FilesPage
from npuscope.tui.form import ProfilePage
from npuscope.tui.help import HelpPage
from npuscope.tui.history import HistoryPage
from npuscope.tui.live import LiveScreen
from npuscope.tui.page import Page
from npuscope.version import __version__


class ProfilerApp(App[None]):
    TITLE = "npuscope"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f1", "page('help')", "Help"),
        Binding("f2", "page('history')", "History"),
        Binding("f3", "page('files')", "Files"),
        Binding("f4", "page('profile')", "Profile"),
        Binding("f10", "quit", "Quit", priority=True),
        Binding("q,ctrl+c", "quit", show=False),
    ]

    def __init__(
        self, *, model: str | None = None, delegate: str | None = None, device: str | None = None
    ) -> None:
        super().__init__()
        self._form = ProfilePage(model, delegate, device)
        self._first_page = "profile" if model else "help"
        self._heading = Static(classes="heading", markup=False)
        self._pages = ContentSwitcher(HelpPage(), HistoryPage(), FilesPage(), self._form)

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
        self._heading.update(f"npuscope {__version__}  {name.capitalize()}")
        self._pages.get_child_by_id(name, Page).enter()

    @on(FilesPage.Chosen)
    def _fill_in(self, chosen: FilesPage.Chosen) -> None:
        self._form.fill(chosen.field, chosen.value)
        self.action_page("profile")
