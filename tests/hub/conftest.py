from tests.support.browser import browser, page  # noqa: F401
from tests.support.hub import hub, module_hub  # noqa: F401
from tests.support.pages import save  # noqa: F401
from tests.support.postgres import postgres  # noqa: F401
