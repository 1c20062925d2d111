"""What a result reports and describes, and what any run keeps."""

from bayeshap._core.answers import Answer, Diagnostics, Joined, Listed, Outlook, Round
from bayeshap._core.pooled import Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.run import Evaluations, Fingerprint, Receipt, Run
from bayeshap._core.selected import Selected
from bayeshap._games.description import Description, Image, Rows, TableRows, Text
from bayeshap._io.codec import Part
from bayeshap._io.format2 import JoinedProblem, SelectedProblem
from bayeshap._run.record import Record

ANSWER = """
    base prediction n_features players key estimator
    upfront spent exact_at reason
    fit history outlook untested diagnostics
"""

PARTS = (
    # What a result reports. It is never computed again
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
    # The answers of an ensemble's members, and of results that were joined
    Part("answers.pooled", Pooled, "members kind endings probabilities", evaluations="shared"),
    Part("answers.joined", Joined, "parts order"),
    Part("problem.joined", JoinedProblem, "parts order"),  # format 2 only
    # Results that are kept without a problem, such as those cut down to some features
    Part("answers.selected", Selected, "whole axis places"),
    Part("problem.selected", SelectedProblem, "whole features scalar"),  # format 2 only
    Part(
        "description",
        Description,
        """
        kind feature_names output_names link game ranking
        title ends covers assumption
        rows targets text image generation n_rest
        """,
    ),
    Part("description.rows", Rows, "parts order"),
    Part("description.table", TableRows, "table players"),
    Part("description.text", Text, "text spans"),
    Part("description.image", Image, "pixels segments channels_first"),
    # What a run keeps beside its estimator's evaluations
    Part("evaluations", Evaluations, "packed values"),
    Part("fingerprint", Fingerprint, "rows coalitions values"),
    Part("receipt", Receipt, "query start values seal"),
)
