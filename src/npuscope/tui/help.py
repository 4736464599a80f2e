"""F1: what the app does, and its keys."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from npuscope.tui.page import Page

_HELP = """\
How fast does a .tflite model run on an NXP chip, and which layers are slow?

[b]Start here[/]
  1. Press [key]F3[/] and choose a model, or one of the samples.
  2. [b]Measure[/] runs it on this machine or on a board. Add a folder of images
     to time the whole pipeline. [b]Estimate[/] needs no board.
  3. [b]Fit[/] finds the smallest chip, and [b]Optimize[/] writes a faster model for it.

[b]Keys[/]
  [key]F2[/]  history of runs      [key]Tab[/], [key]Up[/], [key]Down[/]  move between fields
  [key]F3[/]  files                [key]Enter[/], [key]F5[/]      start what the form asks
  [key]F4[/]  measure or estimate  [key]F6[/]             estimate
  [key]F7[/]  fit                  [key]Esc[/]            go back, or cancel a run
  [key]F8[/]  optimize             [key]s[/], [key]r[/]           sort the layers, reverse them
  [key]F1[/]  this help            [key]F10[/], [key]Ctrl+Q[/]    quit

[b]Boards[/]
  Add one with [b]npuscope devices add NAME USER@HOST[/]. The form then lists it,
  and fills in its chip and delegates."""


class HelpPage(Page):
    def __init__(self) -> None:
        super().__init__(id="help")

    def compose(self) -> ComposeResult:
        yield VerticalScroll(Static(_HELP.replace("[key]", "[b $accent]")), classes="first")
