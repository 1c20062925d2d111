"""Which retrieved passages made a language model give its answer? Needs torch and transformers."""

from transformers import pipeline

import bayeshap as bs

PASSAGES = {
    "history": "Lorn was founded by Peter Hale in 1820.",
    "opening": "The Harbour Bridge opened in 1931.",
    "designer": "Maria Keller designed the Harbour Bridge. She was only thirty.",
    "station": "John Moss designed the station in Lorn.",
    "traffic": "The bridge carries trams and cars.",
    "mayor": "Anna Reed is the mayor of Lorn.",
    "rival": "A design by Tom Webb was rejected.",
    "repairs": "The bridge was repaired in 1988.",
}
QUESTION = "Who designed the Harbour Bridge, and when did it open?"

generator = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
cited = bs.explain_generation(generator, PASSAGES, QUESTION, until=bs.TopK(2, by="positive"))
print(cited.answer)
print(cited.top(2))
cited.plot.sources().figure.savefig("sources.png")
