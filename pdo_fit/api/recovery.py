"""`Recovery`: the scores of a recovery study, and their page."""

from pdo_fit.files import PathLike
from pdo_fit.studies.parameter_recovery import Scored


class Recovery(Scored):
    """What `Model.recover` returns: `table`, `estimates`, `cross_correlations` and `findings`."""

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        from pdo_fit.report import html, recovery_page  # matplotlib is slow to import

        html.write_page(recovery_page.render(self), path)
