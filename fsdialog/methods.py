"""The registry of model classes, by task and method. The first method of a task is its default."""

METHODS = {
    "label": {
        "crf": "fsdialog.labelling.crf.labeller:CrfLabeller",
        "mgti": "fsdialog.labelling.ngram.mgti:MgtiLabeller",
        "ngt": "fsdialog.labelling.ngram.ngt:NgtLabeller",
        "hmm": "fsdialog.labelling.ngram.hmm:HmmLabeller",
    },
    "predict": {
        "loglinear": "fsdialog.prediction.loglinear:LogLinearPredictor",
        "ngram": "fsdialog.prediction.ngram:NgramPredictor",
        "hmm": "fsdialog.prediction.hmm:HmmPredictor",
    },
    "generate": {
        "scenario": "fsdialog.generation.scenario:ScenarioGenerator",
        "mgti": "fsdialog.generation.mgti:MgtiGenerator",
    },
    "link": {"loglinear": "fsdialog.linking.linker:Linker"},
}

# The suffix of a labelling method trained on functional segments.
DIMENSIONS_SUFFIX = "+dimensions"
# The strategies for labelling several dimensions. The first is the default.
STRATEGIES = ("joint", "independent", "cascaded")
