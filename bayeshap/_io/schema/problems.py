"""What was explained, and how its features were removed."""

from bayeshap._games.conditional.copula import Copula, Margin
from bayeshap._games.conditional.custom import Custom
from bayeshap._games.conditional.empirical import Empirical
from bayeshap._games.conditional.gaussian import Dependence, Gaussian
from bayeshap._games.description import Generation
from bayeshap._games.gap import GapProblem, PeopleError
from bayeshap._games.generation import GenerationProblem
from bayeshap._games.image import ImageProblem, TensorImageProblem
from bayeshap._games.local import TableProblem
from bayeshap._games.loss import GlobalProblem, LossProblem
from bayeshap._games.losses import Loss
from bayeshap._games.plain import PlainProblem
from bayeshap._games.removal import ByBranches, Removal
from bayeshap._games.targeted import TargetedProblem
from bayeshap._games.text import TextProblem
from bayeshap._io.codec import Part
from bayeshap._models.language import FixedAnswer
from bayeshap._tables.players import Players
from bayeshap._tables.tensors import TensorType

PARTS = (
    # What was explained, and how its features were removed
    Part("problem.game", PlainProblem, "names"),
    Part("problem.text", TextProblem, "names text spans mask query coarser"),
    Part("problem.image", ImageProblem, "names image segments channels_first", evaluations="fill"),
    Part("problem.table", TableProblem, "table players removal gradient", evaluations="weights"),
    Part("problem.loss", LossProblem, "predictions loss"),
    Part("problem.global", GlobalProblem, "predictions loss population"),
    Part("problem.gap", GapProblem, "predictions n_first people"),
    Part("people_error", PeopleError, "scale dof"),
    Part("players", Players, "names owners"),
    Part("loss", Loss, "kind labels n_classes logits link"),
    Part("removal.marginal", Removal),
    Part("removal.path_dependent", ByBranches),
    Part("removal.custom", Custom, "sampler"),
    # What a removal has fitted describes the background.
    Part("removal.gaussian", Gaussian, evaluations="dependence"),
    Part("removal.copula", Copula, evaluations="margins mean dependence"),
    Part("removal.empirical", Empirical, evaluations="holders mass patterns places"),
    Part("dependence", Dependence, "correlation units"),
    Part("margin", Margin, "values holders classes scores spare"),
    # Problems whose rows have targets of their own, or whose model takes tensors
    Part(
        "problem.targeted",
        TargetedProblem,
        "table players removal gradient targets",
        evaluations="weights",
    ),
    Part(
        "problem.tensor_image",
        TensorImageProblem,
        "names image segments channels_first tensor",
        evaluations="fill",
    ),
    Part("tensor", TensorType, "device bfloat16"),
    # A language model's answer, and the context that it is explained by
    Part(
        "problem.generation",
        GenerationProblem,
        "names text spans mask query coarser question template chat answer passages explained",
    ),
    Part("fixed_answer", FixedAnswer, "text offsets ids"),
    Part("description.generation", Generation, "question answer start stop"),
)
