"""What a result reports. It is never computed again."""

from bayeshap._core.answer import Answer, Diagnostics, Outlook, Round
from bayeshap._core.answers import Listed
from bayeshap._core.posterior import Posterior
from bayeshap._core.run import Run
from bayeshap._io.part import Part
from bayeshap._io.stripped import answer_of
from bayeshap._run.record import Record

ANSWER = """
    base prediction n_features players key estimator
    upfront spent exact_at reason
    fit history outlook untested diagnostics
"""

PARTS = (
    Part(
        "result",
        Record,
        """
        problem settings outputs
        runs found
        model_digest background
        version earlier has_evidence path position refits
        described features lacks_rows
        """,
        evaluations="shared",
    ),
    Part("answers.listed", Listed, "rows"),
    Part("answer", Answer, ANSWER, row=True),
    Part(
        "run",
        Run,
        ANSWER,
        evaluations="""
        initial evidence evaluations fingerprint suspects
        pending checks owed renewed jitter
        """,
        row=True,
        without_evidence=answer_of,
    ),
    Part(
        "posterior",
        Posterior,
        """
        mean scale dof
        exact trusted sources cautions
        samples sample_stats interactions
        """,
        cache="state",
    ),
    Part("round", Round, "spent mean spread dof trusted"),
    Part("outlook", Outlook, "power log_sd room seen sizes aims gains_dof shares floor setup"),
    Part("diagnostics", Diagnostics, "held_out game_cautions"),
)
