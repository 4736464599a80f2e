import pytest

from npuscope.errors import InputError, ToolError


@pytest.mark.parametrize("kind", [InputError, ToolError])
def test_line_breaks_in_a_users_name_never_make_an_error_longer_than_two_lines(kind):
    assert str(kind("No layer a\nb\nc.\nGive another.")) == "No layer a b c.\nGive another."
    assert str(kind("One line.")) == "One line."
