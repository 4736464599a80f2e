"""Which boards can take a job."""

from npuscope.api.devices import image_matches
from npuscope.results.hub import Board, RunRequest


def mismatch(request: RunRequest, board: Board) -> str | None:
    """Why the board cannot take the job, to follow its name in a sentence. None if it can."""
    if request.device and request.device != board.name:
        return "is another device"
    never_reached = request.device and not board.backends  # so only a stated chip can rule it out
    if request.target and request.target != board.target and (board.target or not never_reached):
        return f"is {board.target or 'an unknown chip'}, not {request.target}"
    if never_reached:
        return None
    if request.backend and request.backend not in board.backends:
        return f"has no {request.backend} backend"
    if request.image and not image_matches(request.image, board.image, board.release):
        return f"runs {board.image or 'an unknown image'}, not {request.image}"
    return None
