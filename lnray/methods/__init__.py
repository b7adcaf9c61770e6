"""Methods of learning from noisy labels, each written once over a leading member axis."""

from lnray.components import Registry
from lnray.methods.base import Method
from lnray.methods.function import LossFunction

METHODS = Registry(
    Method,
    {
        "ce": "lnray.methods.losses:CrossEntropy",
        "mixup": "lnray.methods.mixup:MixUp",
        "sce": "lnray.methods.losses:Symmetric",
        "coteaching": "lnray.methods.coteaching:CoTeaching",
        "cl_conf_joint": "lnray.methods.confident:ConfidentLearning",
        "cl_argmax": "lnray.methods.confident:Argmax",
        "cl_pbc": "lnray.methods.confident:PruneByClass",
        "cl_pbnr": "lnray.methods.confident:PruneByNoiseRate",
        "cl_both": "lnray.methods.confident:Both",
        "gce": "lnray.methods.losses:Generalised",
        "nce_rce": "lnray.methods.losses:NormalisedPlusReverse",
        "elr": "lnray.methods.elr:EarlyLearning",
        "forward": "lnray.methods.losses:Forward",
        "dividemix": "lnray.methods.dividemix:DivideMix",
        "sop": "lnray.methods.sop:SparseOverParameterisation",
        "jocor": "lnray.methods.jocor:JoCoR",
        "anl_ce": "lnray.methods.anl:ActiveNegative",
        "bayes": "lnray.methods.bayes:Bayes",
    },
    adapt=LossFunction.around,
)
